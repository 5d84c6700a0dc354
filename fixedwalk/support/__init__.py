"""What every layer needs: errors, argument checks, results, files and the compiler."""
