install_data('ndbisect.1', install_dir: install_dirs['man'])
foreach command : ['check', 'diff', 'doctor', 'explain', 'mark', 'noise', 'show', 'trace']
  install_data('ndbisect-@0@.1'.format(command), install_dir: install_dirs['man'])
endforeach
