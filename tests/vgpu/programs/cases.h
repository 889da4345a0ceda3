/* Runs the cases that are named on the command line, each on fresh arrays, and prints their results. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define N 1000
#define CASE(name) {#name, name}

/* The host's assert calls a function that the device's C library lacks. This is the device's own. */
void __assert_func(const char *file, int line, const char *function, const char *text);
#pragma acc routine(__assert_func) seq
#define ASSERT(holds) ((holds) ? (void)0 : __assert_func(__FILE__, __LINE__, __func__, #holds))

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
