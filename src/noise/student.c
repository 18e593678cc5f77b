#include "noise/student.h"

#include <float.h>
#include <math.h>

enum {
    MOST_TERMS = 10000,
    HALVINGS = 60,
    LARGEST_CRITICAL = 13, /* with one degree of freedom it is 12.7 */
    SLICES = 2000,
    REACH = 12 /* in standard deviations */
};

/* The regularised incomplete beta function, by its continued fraction (DLMF 8.17.22). `rest` is 1 - x. */
static double incomplete_beta(double a, double b, double x, double rest)
{
    if (x > (a + 1) / (a + b + 2))
        return 1 - incomplete_beta(b, a, rest, x);
    double fraction = 1, upper = 1, lower = 0;
    for (int term = 1; term < MOST_TERMS; term++) {
        double m = floor(term / 2.0);
        double d = (term % 2 ? -(a + m) * (a + b + m) : m * (b - m)) * x / ((a + term - 1) * (a + term));
        upper = 1 + d / upper;
        lower = 1 / (1 + d * lower);
        fraction *= upper * lower;
        if (fabs(upper * lower - 1) <= DBL_EPSILON)
            break;
    }
    return exp(a * log(x) + b * log(rest) + lgamma(a + b) - lgamma(a) - lgamma(b)) / (a * fraction);
}

double student_p(double t, double freedom)
{
    double sum = freedom + t * t;
    return incomplete_beta(freedom / 2, 0.5, freedom / sum, t * t / sum);
}

double student_critical(double freedom)
{
    double low = 0, high = LARGEST_CRITICAL;
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (low + high) / 2;
        *(student_p(middle, freedom) > SIGNIFICANCE ? &low : &high) = middle;
    }
    return high;
}

static double normal_below(double z)
{
    return erfc(-z / M_SQRT2) / 2;
}

/* Averages over the ratio of the estimated standard error to the true one, which has a chi distribution. */
double student_power(double shift, double freedom)
{
    double critical = student_critical(freedom), reach = REACH / sqrt(2 * freedom);
    double low = fmax(1 - reach, 0), slice = (1 + reach - low) / SLICES, power = 0, total = 0;
    for (int i = 0; i < SLICES; i++) {
        double ratio = low + (i + 0.5) * slice;
        double weight = exp((freedom - 1) * log(ratio) - freedom * (ratio * ratio - 1) / 2);
        power += weight * (normal_below(shift - critical * ratio) + normal_below(-shift - critical * ratio));
        total += weight;
    }
    return power / total;
}
