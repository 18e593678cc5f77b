command_sources += files(
  'attempts.c', 'caches.c', 'capture.c', 'changes.c', 'crossing.c', 'departure.c', 'elements.c', 'explain.c',
  'factors.c', 'footprint.c', 'footprint_store.c', 'growth.c', 'guard.c', 'joining.c', 'journals.c',
  'judge.c', 'lab.c', 'lab_files.c', 'levers.c', 'measure.c', 'minimal.c', 'narrow.c', 'npy.c',
  'placeholder.c', 'plan.c', 'price.c', 'prove.c', 'recapture.c', 'recipe.c', 'references.c', 'rounding.c',
  'same.c', 'selectors.c', 'shake.c', 'solo.c', 'solo_tool.c', 'tidy.c', 'trackers.c', 'trials.c', 'undo.c')
subdir('ndbisect_solo')
