/* Takes a finding from "likely" to shown, by experiments; docs/explain.md has the method. */
#pragma once

#include "explain/lab.h"

/* Fills in the lab's finding as far as the budget allows. Does nothing unless the runs diverge. */
void explain(struct lab *lab);
