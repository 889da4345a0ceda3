/* OpenACC as GCC compiles it. The argument names a case: a correct one, or one with a planted bug. */

#include "cases.h"

static long reductions(void) {
    long gangs = 0, workers = 0, lanes = 0, all = 0;
    int largest = 0;
#pragma acc parallel loop gang num_gangs(8) reduction(+: gangs) copyin(a)
    for (int i = 0; i < N; i++)
        gangs += a[i];
#pragma acc parallel loop worker num_workers(4) reduction(+: workers) copyin(a)
    for (int i = 0; i < N; i++)
        workers += 2 * a[i];
#pragma acc parallel loop vector vector_length(128) reduction(+: lanes) copyin(a)
    for (int i = 0; i < N; i++)
        lanes += 3 * a[i];
#pragma acc parallel loop gang worker vector reduction(+: all) reduction(max: largest) copyin(a)
    for (int i = 0; i < N; i++) {
        all += 4 * a[i];
        largest = a[i] > largest ? a[i] : largest;
    }
    return gangs + workers + lanes + all + largest;
}

static long three_levels(void) {
#pragma acc parallel num_gangs(3) num_workers(4) vector_length(32) copyin(a) copy(b)
#pragma acc loop gang
    for (int i = 0; i < 5; i++) {
        int plane = i;
#pragma acc loop worker reduction(+: plane)
        for (int j = 0; j < 5; j++) {
            int row = 0;
#pragma acc loop vector reduction(+: row)
            for (int k = 0; k < 40; k++)
                row += a[200 * i + 40 * j + k];
            b[10 * i + j] = row;
            plane += row;
        }
        b[100 + i] = plane;
    }
    return total(b);
}

#pragma acc routine vector
static __attribute__((noinline)) void scale(int *row, int count, int factor) {
#pragma acc loop vector
    for (int i = 0; i < count; i++)
        row[i] *= factor;
}

#pragma acc routine worker
static __attribute__((noinline)) void increase(int *row, int count) {
#pragma acc loop worker vector
    for (int i = 0; i < count; i++)
        row[i]++;
}

static __attribute__((optimize(0))) long routines_and_atomics(void) {
#pragma acc parallel loop gang num_workers(4) copy(a)
    for (int row = 0; row < 10; row++)
        increase(a + row * (N / 10), N / 10);
#pragma acc parallel loop gang worker copy(a)
    for (int row = 0; row < 10; row++)
        scale(a + row * (N / 10), N / 10, row);
#pragma acc parallel loop copyin(a) copy(b)
    for (int i = 0; i < N; i++) {
#pragma acc atomic update
        b[a[i] % 13]++;
    }
    return total(a) + total(b);
}

static long lanes_then_gang(void) {
#pragma acc parallel loop gang num_gangs(2) vector_length(32) copy(a, b)
    for (int row = 0; row < 10; row++) {
        b[row] = row + 1;
#pragma acc loop vector
        for (int i = 0; i < 100; i++)
            a[100 * row + i] += b[row];
        b[row] = a[100 * row + 37];
#pragma acc loop vector
        for (int i = 0; i < 50; i++)
            a[100 * row + i] = a[100 * row + 99 - i];
    }
    return total(a) + total(b);
}

static long tiles(void) {
    double _Complex sum = 0;
#pragma acc parallel loop tile(8, 8) reduction(+: sum) copyin(a)
    for (int i = 0; i < 25; i++)
        for (int j = 0; j < 40; j++)
            sum += a[40 * i + j];
    return sum;
}

static long queues(void) {
#pragma acc data copyin(a) copyout(b)
    {
#pragma acc parallel loop async(1)
        for (int i = 0; i < N; i++)
            b[i] = a[i] + 1;
#pragma acc kernels async(2) wait(1)
        for (int i = 0; i < N; i++)
            b[i] *= 2;
#pragma acc update self(b[:10]) async(2)
#pragma acc wait
    }
    return total(b);
}

static long missing_atomic(void) {
#pragma acc parallel loop gang vector copyin(a) copy(b)
    for (int i = 0; i < N; i++)
        b[a[i] % 13]++;
    return total(b);
}

static long short_copy(void) {
    int *values = a;
#pragma acc parallel loop copy(values[:100])
    for (int i = 0; i < N; i++)
        values[i] = -i;
    return total(a);
}

static long created_not_copied(void) {
#pragma acc parallel loop create(a) copyout(b)
    for (int i = 0; i < N; i++)
        b[i] = a[i];
    return total(b);
}

static long failed_assertion(void) {
#pragma acc parallel loop copyin(a)
    for (int i = 0; i < N; i++)
        assert(a[i] != 77);
    return 0;
}

static const struct test_case cases[] = {
    CASE(reductions), CASE(three_levels), CASE(routines_and_atomics), CASE(lanes_then_gang), CASE(tiles),
    CASE(queues), CASE(missing_atomic), CASE(short_copy), CASE(created_not_copied), CASE(failed_assertion), {0},
};

int main(int count, char **names) { return run(cases, names + 1); }
