command_sources += files(
  'json.c', 'listing_json.c', 'listing_regions.c', 'listing_text.c', 'noise_json.c', 'noise_text.c', 'page.c',
  'page_chart.c', 'page_course.c', 'page_elements.c', 'page_growth.c', 'page_map.c', 'page_settings.c', 'page_shades.c',
  'page_text.c', 'report_extent.c', 'report_files.c', 'report_fused.c', 'report_jobs.c', 'report_json.c',
  'report_measurement.c', 'report_origin.c', 'report_proof.c', 'report_regions.c', 'report_replay.c',
  'report_shake.c', 'report_solo.c', 'report_spread.c', 'report_streaming.c', 'report_text.c', 'source.c',
  'terminal.c', 'transcript.c')
command_sources += custom_target('page_style', input: ['../../probes/api/quote.sed', 'page.css'],
  output: 'page_style.c', capture: true,
  command: ['sed', '-f', '@INPUT0@', '-e', '1s/[a-z_]*_source/page_style/', '@INPUT1@'])
