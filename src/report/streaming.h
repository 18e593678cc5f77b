/* The row and the key about traces that were compared in windows. */
#pragma once

#include "bisect/finding.h"
#include "report/json.h"

void print_streaming(struct arena *arena, const struct finding *finding);
json_t *json_streaming(const struct finding *finding);
