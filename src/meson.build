foreach part : ['digest', 'util', 'trace', 'job']
  subdir(part)
endforeach

report_sources = files('report/json.c', 'report/listing_json.c', 'report/listing_text.c',
  'report/report_json.c', 'report/report_fused.c', 'report/report_replay.c', 'report/report_spread.c',
  'report/report_origin.c', 'report/report_text.c', 'report/source.c', 'report/terminal.c')
report_sources += files('report/page.c', 'report/page_chart.c', 'report/page_elements.c', 'report/page_growth.c',
  'report/page_map.c', 'report/page_settings.c', 'report/page_shades.c', 'report/page_text.c', 'report/transcript.c')
report_sources += custom_target('page_style', input: ['../probes/api/quote.sed', 'report/page.css'],
  output: 'page_style.c', command: ['sed', '-f', '@INPUT0@', '-e', '1s/[a-z_]*_source/page_style/', '@INPUT1@'], capture: true)
lines_sources = files('lines/binary.c', 'lines/elf_file.c', 'lines/frames.c', 'lines/lines.c', 'lines/names.c',
  'lines/source_text.c')
launcher_sources = files('launcher/descendants.c', 'launcher/environment.c', 'launcher/launcher.c',
  'launcher/input.c', 'launcher/library.c', 'launcher/program.c', 'launcher/signals.c')
command_sources = files('main.c', 'cmd/check.c', 'cmd/compare.c', 'cmd/diff.c', 'cmd/options.c',
  'cmd/show.c', 'cmd/trace.c', 'cmd/workspace.c')
command_sources += files('cmd/capturing.c', 'explain/capture.c', 'explain/elements.c', 'explain/joining.c',
  'explain/measure.c', 'explain/npy.c', 'explain/plan.c', 'explain/recapture.c', 'explain/references.c',
  'explain/rounding.c', 'explain/selectors.c', 'report/report_measurement.c')
command_sources += files('explain/caches.c')
command_sources += files('cmd/against.c', 'cmd/recording.c', 'cmd/resuming.c', 'cmd/showing.c', 'explain/departure.c', 'explain/narrow.c')
report_sources += files('report/report_extent.c')
command_sources += files('cmd/experiments.c', 'cmd/explain.c', 'launcher/pruning.c')
command_sources += files('explain/explain.c', 'explain/lab.c', 'explain/recipe.c', 'explain/same.c')
command_sources += files('explain/factors.c', 'explain/shake.c')
report_sources += files('report/report_shake.c')
command_sources += files('cmd/mark.c', 'cmd/operand.c', 'cmd/until_fail.c')
report_sources += files('report/listing_regions.c', 'report/report_regions.c')
command_sources += files('explain/attempts.c', 'explain/changes.c', 'explain/judge.c', 'explain/levers.c', 'explain/minimal.c', 'explain/price.c',
  'explain/prove.c', 'explain/tidy.c', 'explain/trials.c', 'report/report_proof.c', 'util/tree.c')
subdir('explain/ndbisect_solo')
command_sources += files('explain/growth.c', 'explain/solo.c', 'explain/solo_tool.c')
report_sources += files('report/report_solo.c')
command_sources += files('explain/crossing.c', 'explain/footprint.c', 'explain/footprint_store.c', 'explain/guard.c',
  'explain/journals.c', 'explain/lab_files.c', 'explain/placeholder.c', 'explain/trackers.c', 'explain/undo.c',
  'report/report_files.c')
command_sources += files('cmd/doctor.c', 'cmd/doctor_command.c', 'cmd/doctor_gpu.c', 'cmd/doctor_probes.c',
  'cmd/doctor_trial.c')
report_sources += files('report/report_jobs.c')
command_sources += files('cmd/streaming.c')
report_sources += files('report/report_streaming.c')
launcher_sources += files('notebook/execution.c', 'notebook/kernels.c', 'notebook/notebook.c', 'notebook/places.c')
command_sources += files('cmd/noise.c', 'noise/design.c', 'noise/metric.c', 'noise/pattern.c', 'noise/statistics.c',
  'noise/student.c', 'report/noise_json.c', 'report/noise_text.c')
