// The reference kernels as a C programmer would write them. Each array is followed by its sizes.

#include <math.h>
#include <stdint.h>

void triad(double *restrict a, long n, const double *b, long, const double *c, long, double scale) {
#pragma omp parallel for
    for (long i = 0; i < n; i++)
        a[i] = b[i] + scale * c[i];
}

double pi(long steps) {
    double width = 1.0 / steps, area = 0;
#pragma omp parallel for reduction(+ : area)
    for (int i = 0; i < (int)steps; i++) {  // AVX2 converts 32-bit integers only
        double x = (i + 0.5) * width;
        area += 4 / (1 + x * x);
    }
    return area * width;
}

double total(const double *x, long n) {
    double s = 0;
#pragma omp parallel for reduction(+ : s)
    for (long i = 0; i < n; i++)
        s += x[i];
    return s;
}

double dot(const float *x, long n, const float *y, long) {
    float s = 0;
#pragma omp parallel for reduction(+ : s)
    for (long i = 0; i < n; i++)
        s += x[i] * y[i];
    return s;
}

static double normal_cdf(double x) { return 0.5 + 0.5 * erf(x * M_SQRT1_2); }

void black_scholes(double *restrict price, long n, const double *spot, long, const double *strike, long,
                   const double *years, long, double rate, double volatility) {
#pragma omp parallel for simd
    for (long i = 0; i < n; i++) {
        double spread = volatility * sqrt(years[i]);
        double d = (log(spot[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]) / spread;
        price[i] = spot[i] * normal_cdf(d) - strike[i] * exp(-rate * years[i]) * normal_cdf(d - spread);
    }
}

void haversine(double *restrict km, long n, const double *lat1, long, const double *lon1, long, const double *lat2,
               long, const double *lon2, long) {
#pragma omp parallel for simd
    for (long i = 0; i < n; i++) {
        double p = sin(0.5 * (lat2[i] - lat1[i])), q = sin(0.5 * (lon2[i] - lon1[i]));
        km[i] = 12742 * asin(sqrt(p * p + cos(lat1[i]) * cos(lat2[i]) * q * q));
    }
}

void mandelbrot(int32_t *counts, long height, long width, long limit) {
#pragma omp parallel for schedule(dynamic)
    for (long i = 0; i < height; i++)
        for (long j = 0; j < width; j++) {
            double re = -2 + 3.0 * j / width, im = -1.5 + 3.0 * i / height, x = 0, y = 0;
            int k = 0;
            for (; k < limit && x * x + y * y <= 4; k++) {
                double next = x * x - y * y + re;
                y = 2 * x * y + im;
                x = next;
            }
            counts[i * width + j] = k;
        }
}

void jacobi(double *a, long rows, long n, double *b, long, long, long sweeps) {
    for (long sweep = 0; sweep < sweeps; sweep++) {
        const double *in = sweep % 2 ? b : a;
        double *out = sweep % 2 ? a : b;
#pragma omp parallel for
        for (long i = 1; i < rows - 1; i++)
#pragma omp simd
            for (long k = i * n + 1; k < (i + 1) * n - 1; k++)
                out[k] = 0.25 * (in[k - n] + in[k + n] + in[k - 1] + in[k + 1]);
    }
}

void nbody(double *restrict force, long n, long, const double *x, long, const double *y, long, const double *z, long,
           const double *mass, long) {
#pragma omp parallel for
    for (long i = 0; i < n; i++) {
        double fx = 0, fy = 0, fz = 0;
        for (long j = 0; j < n; j++) {
            double dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
            double r2 = dx * dx + dy * dy + dz * dz + 1e-3;
            double pull = mass[j] / (r2 * sqrt(r2));
            fx += dx * pull;
            fy += dy * pull;
            fz += dz * pull;
        }
        force[3 * i] = fx;
        force[3 * i + 1] = fy;
        force[3 * i + 2] = fz;
    }
}

void matmul(double *restrict c, long rows, long columns, const double *a, long, long depth, const double *b, long,
            long) {
#pragma omp parallel for
    for (long i = 0; i < rows; i++)
        for (long j = 0; j < columns; j++) {
            double s = 0;
            for (long k = 0; k < depth; k++)
                s += a[i * depth + k] * b[k * columns + j];
            c[i * columns + j] = s;
        }
}

void spmv(double *restrict y, long n, const int32_t *starts, long, const int32_t *columns, long, const double *values,
          long, const double *x, long) {
#pragma omp parallel for
    for (long i = 0; i < n; i++) {
        double s = 0;
        for (long k = starts[i]; k < starts[i + 1]; k++)
            s += values[k] * x[columns[k]];
        y[i] = s;
    }
}

void histogram(int64_t *restrict bins, long count, const double *x, long n) {
#pragma omp parallel for reduction(+ : bins[:count])
    for (long i = 0; i < n; i++)
        bins[(long)(x[i] * count)]++;
}

void softmax(float *out, long rows, long columns, const float *x, long, long) {
#pragma omp parallel for
    for (long i = 0; i < rows; i++) {
        const float *restrict in = x + i * columns;
        float *restrict row = out + i * columns;
        float top = in[0], norm = 0;
        for (long j = 0; j < columns; j++)
            top = fmaxf(top, in[j]);
#pragma omp simd reduction(+ : norm)
        for (long j = 0; j < columns; j++) {
            row[j] = expf(in[j] - top);
            norm += row[j];
        }
        for (long j = 0; j < columns; j++)
            row[j] /= norm;
    }
}
