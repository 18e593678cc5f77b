/* The rows and keys about cluster jobs, in reports and in listings. */
#pragma once

#include "bisect/finding.h"
#include "report/json.h"

void print_job_rows(struct arena *arena, const struct finding *finding);
json_t *json_job_keys(const struct finding *finding);

/* Nothing, and an empty list, for a job that ran once. */
void print_attempts(struct arena *arena, const struct trace *trace);
json_t *json_attempts(const struct trace *trace);
