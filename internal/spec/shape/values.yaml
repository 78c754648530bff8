# A Helm chart's values may have any key.
"*": any
