"""What every room uses: records, errors, options, the command contract, and worker processes."""
