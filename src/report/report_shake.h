/* The parts of a report that `check --shake` adds. Each is empty for a program that was not shaken. */
#pragma once

#include "bisect/finding.h"
#include "report/json.h"

/* NULL unless every origin is a factor's. */
const char *shake_headline(struct arena *arena, const struct finding *finding);

void print_shake(struct arena *arena, const struct finding *finding);

typedef json_t *origin_to_json(struct arena *arena, const struct finding *finding,
                               const struct origin *origin);

json_t *json_shake(struct arena *arena, const struct finding *finding, origin_to_json *convert);
