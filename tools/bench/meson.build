executable('reflector', 'reflector.c', include_directories: top)
