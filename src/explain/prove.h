/* Picks the experiments for an origin, and says what they show. */
#pragma once

#include "explain/trials.h"

/* Fills in the origin's proof, and corrects its cause and fix where an experiment disagrees with the traces.
 */
struct attempt prove_origin(const struct study *study);

/* judge.c: what follows for the cause and the fix. */
void judge_solo(const struct study *study);
void judge_intervention(const struct study *study, struct origin *origin, const struct intervention *row);
void judge_differences(const struct trials *trials, struct levers cure, struct levers provocation);
void judge_attempt(const struct trials *trials, const struct attempt *attempt);
void judge_size(const struct study *study);
void judge_lost_input(const struct study *study);
void judge_no_recurrence(const struct trials *trials);
