#include "cmd/recording.h"

#include "job/selector.h"
#include "job/variables.h"

static const enum option_id extent_options[EXTENT_SETTINGS] = {
    [EXTENT_DETAIL] = OPTION_DETAIL, [EXTENT_EVERY] = OPTION_EVERY,  [EXTENT_WINDOW] = OPTION_WINDOW,
    [EXTENT_RANKS] = OPTION_RANKS,   [EXTENT_OPS] = OPTION_ONLY_OPS, [EXTENT_LAYERS] = OPTION_LAYERS};

bool recording_begin(const struct options *options, struct error *error)
{
    struct extent extent;
    struct error cause;
    uint64_t bytes;
    for (int i = 0; i < EXTENT_SETTINGS; i++)
        extent.texts[i] = option_setting(options, extent_options[i], extent_names[i].variable);
    if (!extent_parse(&extent, !(options->given & (DETAIL_OPTIONS | WINDOW_OPTIONS)), error))
        return false;
    if (options->steps && extent.first_step >= options->steps)
        return FAIL(error, "--steps %ld ends the run before the window begins: steps count from 0",
                    options->steps);
    const char *size = option_setting(options, OPTION_MAX_SIZE, VARIABLE_MAX_SIZE);
    return !size || capture_size_parse(size, &bytes, &cause) ||
           FAIL(error, "in %s, %.900s",
                option_given(options, OPTION_MAX_SIZE) ? "--max-size" : VARIABLE_MAX_SIZE, cause.message);
}
