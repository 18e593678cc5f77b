bisect_sources = files(
  'addresses.c', 'align.c', 'align_keys.c', 'bisect.c', 'by_name.c', 'causes.c', 'causes_changes.c',
  'causes_compiled.c', 'causes_computed.c', 'causes_entered.c', 'causes_fusion.c', 'causes_gpu.c',
  'causes_host.c', 'causes_inflows.c', 'causes_inherited.c', 'causes_messages.c', 'causes_recorded.c',
  'causes_regions.c', 'causes_rows.c', 'causes_tests.c', 'compare.c', 'compare_pieces.c', 'cutoffs.c',
  'doubts.c', 'endings.c', 'entries.c', 'examine.c', 'extents.c', 'facts_interventions.c', 'facts_ops.c',
  'facts_remedies.c', 'facts_settings.c', 'facts_state.c', 'finding.c', 'flow.c', 'fusion.c',
  'fusion_buffers.c', 'fusion_eager.c', 'fusion_values.c', 'generators.c', 'graph.c', 'host_calls.c',
  'inputs.c', 'messages.c', 'origins.c', 'outcomes.c', 'overlaps.c', 'overview.c', 'partners.c',
  'provenance.c', 'region_pair.c', 'replays.c', 'run.c', 'samples.c', 'seeds.c', 'sequences.c', 'settings.c',
  'shards.c', 'spread.c', 'streams.c', 'subjects.c', 'summaries.c', 'sums.c', 'timings.c', 'warnings.c',
  'weights.c', 'window.c', 'windows.c', 'windows_plan.c', 'windows_sections.c', 'windows_skim.c',
  'windows_helpers.c', 'windows_slide.c', 'windows_tally.c', 'wording.c', 'writers.c')
bisect_lib = static_library('bisect', bisect_sources,
  include_directories: includes, dependencies: libm, link_with: trace_reader_lib)
