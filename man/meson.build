install_man('ndbisect.1')
foreach command : ['check', 'diff', 'doctor', 'explain', 'mark', 'noise', 'show', 'trace']
  install_man('ndbisect-@0@.1'.format(command))
endforeach
