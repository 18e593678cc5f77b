foreach part : ['digest', 'util', 'trace', 'job']
  subdir(part)
endforeach

command_sources = files('main.c', 'util/tree.c')
foreach part : ['cmd', 'explain', 'launcher', 'lines', 'noise', 'notebook', 'report']
  subdir(part)
endforeach
