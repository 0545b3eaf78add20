"""From folders, label files, arrays and the built-in sets to labelled pixels."""
