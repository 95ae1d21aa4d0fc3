"""Infrastructure that every package uses: errors, validation, files, random numbers, plug-ins."""
