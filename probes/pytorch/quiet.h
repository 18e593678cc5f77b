/* Spares the dispatcher work for the callbacks that nothing needs. `x.mul_(0.9)` makes four further calls,
 * which together cost more to observe than the op itself. */
#pragma once

#include "probes/pytorch/layout.h"
#include "probes/pytorch/operator.h"

/* Call once, when libtorch has loaded. */
void quiet_prepare(void);

/* Whether nothing is lost if the thread observes nothing until this op ends. */
bool quiet_suits(const struct record *record, const struct torch_operator *op, const struct value *arguments);

/* From the start callback: spares the dispatcher the copying of this call's results. */
void quiet_spare_outputs(const struct record *record);
bool quiet_spared_outputs(const struct record *record);
