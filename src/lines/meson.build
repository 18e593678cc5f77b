command_sources += files(
  'binary.c', 'elf_file.c', 'frames.c', 'lines.c', 'names.c', 'source_text.c')
