command_sources += files(
  'design.c', 'metric.c', 'pattern.c', 'statistics.c', 'student.c')
