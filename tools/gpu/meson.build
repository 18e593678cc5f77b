# `ndbisect doctor` runs these two.
for_doctor = install_dirs['library'] / 'ndbisect-gpu'
digest_check = executable('digest_check',
  'digest_bandwidth.c', 'digest_card.c', 'digest_check.c', 'digest_samples.c', 'digest_trials.c',
  link_with: digest_lib, dependencies: [libm, dependency('dl')], include_directories: includes,
  install: true, install_dir: for_doctor)
trial = executable('trial', 'trial.c',
  dependencies: dependency('dl'), include_directories: includes, override_options: ['b_sanitize=none'],
  install: true, install_dir: for_doctor)

# What tools/gpu-check needs, with the one library that a machine without ndbisect is likely to lack.
hardware = [ndbisect, library, trial, digest_check]
jansson_file = jansson.get_variable(pkgconfig: 'libdir', default_value: '') / 'libjansson.so.4'
if import('fs').exists(jansson_file)
  hardware += custom_target('jansson', input: jansson_file, output: 'libjansson.so.4',
    command: ['cp', '-L', '@INPUT@', '@OUTPUT@'])
endif
