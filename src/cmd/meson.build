command_sources += files(
  'against.c', 'capturing.c', 'check.c', 'compare.c', 'diff.c', 'doctor.c', 'doctor_command.c',
  'doctor_gpu.c', 'doctor_probes.c', 'doctor_trial.c', 'experiments.c', 'explain.c', 'mark.c', 'noise.c',
  'operand.c', 'options.c', 'recording.c', 'resuming.c', 'show.c', 'showing.c', 'streaming.c', 'trace.c',
  'until_fail.c', 'workspace.c')
