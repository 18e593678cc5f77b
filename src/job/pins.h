/* What the library can hold still in a program, to test a cause or to apply a fix without an edit. Pins
 * change results, so none is in force unless VARIABLE_PIN names it: a list such as
 * "entropy,listings=reversed". They work without VARIABLE_OUT too, and nothing is recorded then. */
#pragma once

#define PIN_ENTROPY "entropy"             /* [=N] unseeded generators start from a fixed seed */
#define PIN_LISTINGS "listings"           /* [=reversed] folders and archives are listed by name */
#define PIN_MEMORY "memory"               /* [=BYTE] fresh memory is filled, by default with zeros */
#define PIN_DETERMINISTIC "deterministic" /* the framework's deterministic mode is on */
#define PIN_THREADS "threads"             /* =N, whatever the program asks for */
#define PIN_CLOCK "clock"                 /* a seed or a value taken from the time or the pid is fixed */
