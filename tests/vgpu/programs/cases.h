/* Runs the cases that are named on the command line, each on fresh arrays, and prints their results. */

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define N 1000
#define CASE(name) {#name, name}

/* What assert calls. The device's C library lacks it. */
#pragma omp declare target
#pragma acc routine seq
__attribute__((noipa)) void __assert_fail(const char *text, const char *file, unsigned line, const char *function) {
    printf("%s:%u: %s: assertion `%s` failed\n", file, line, function, text);
    abort();
}
#pragma omp end declare target

struct test_case {
    const char *name;
    long (*function)(void);
};

static int a[N], b[N];

static long total(const int *values) {
    long sum = 0;
    for (int i = 0; i < N; i++)
        sum += values[i] * (i % 7 + 1L);
    return sum;
}

static int run(const struct test_case *cases, char **names) {
    for (; *names; names++) {
        const struct test_case *found = cases;
        while (found->name && strcmp(found->name, *names))
            found++;
        if (!found->name)
            return 2;
        for (int i = 0; i < N; i++)
            a[i] = i, b[i] = 0;
        printf("%s %ld\n", *names, found->function());
    }
    return 0;
}
