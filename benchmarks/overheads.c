/* The loops of overheads.py under libgomp. Prints the result and the best time of the named one. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double cells[64];

static long fibonacci(long n) {
    long a, b;
    if (n < 2) return n;
#pragma omp task shared(a)
    a = fibonacci(n - 1);
#pragma omp task shared(b)
    b = fibonacci(n - 2);
#pragma omp taskwait
    return a + b;
}

static long run(const char *kind, long n) {
    long total = 0;
    if (!strcmp(kind, "parallel")) {
        for (long k = 0; k < n; k++) {
#pragma omp parallel
            cells[8 * (omp_get_thread_num() % 8)] += 1;
        }
    } else if (!strcmp(kind, "barrier")) {
#pragma omp parallel
        for (long k = 0; k < n; k++) {
#pragma omp barrier
        }
    } else if (!strcmp(kind, "reduction")) {
        for (long k = 0; k < n; k++) {
#pragma omp parallel reduction(+: total)
            total += omp_get_thread_num();
        }
    } else if (!strcmp(kind, "dynamic")) {
#pragma omp parallel for schedule(dynamic) reduction(+: total)
        for (long k = 0; k < n; k++) total += k;
    } else if (!strcmp(kind, "tasks")) {
#pragma omp parallel
#pragma omp single
        for (long k = 0; k < n; k++) {
#pragma omp task
            cells[8 * (omp_get_thread_num() % 8)] += k;
        }
    } else {
#pragma omp parallel
#pragma omp single
        total = fibonacci(n);
    }
    return total;
}

int main(int count, char **arguments) {
    long n = atol(arguments[2]), result = 0;
    double best = 1e9;
    for (int round = 0; round < 3; round++) {
        double start = omp_get_wtime();
        result = run(arguments[1], n);
        double time = omp_get_wtime() - start;
        best = time < best ? time : best;
    }
    printf("%ld %.9f\n", result, best);
}
