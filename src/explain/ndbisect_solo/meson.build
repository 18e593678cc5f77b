# solo_tool.c includes these byte for byte; the header, which is all comments, makes it compile again when one changes.
solo_python = files(
  'calls.py', 'for_tensorflow.py', 'for_torch.py', 'main.py', 'pieces.py', 'reference.py', 'replay.py', 'script.py', 'settings.py',
  'trials.py')
configure_file(input: solo_python, output: 'solo_python.h', capture: true, command: ['sed', 's|.*|// &.|', '@INPUT@'])
