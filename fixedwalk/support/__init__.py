"""What every layer needs: errors, argument checks, results, users' input files and the compiler."""
