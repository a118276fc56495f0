subdir('wire')
subdir('answer')
subdir('net')
subdir('io')
