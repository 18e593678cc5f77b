/* Student's t distribution, as far as a two-sided test at the 5% level needs it. */
#pragma once

#define SIGNIFICANCE 0.05

/* The chance of a statistic at least this far from 0. */
double student_p(double t, double freedom);

/* The t whose chance is SIGNIFICANCE. */
double student_critical(double freedom);

/* The chance of a significant result when the true gap is `shift` standard errors. */
double student_power(double shift, double freedom);
