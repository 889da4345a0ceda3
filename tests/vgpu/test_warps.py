"""Warp operations, barriers and scheduling, on both generations."""

import numpy as np
import pytest

LANE = np.arange(32)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("__shfl_sync(FULL, t, 5)", np.full(32, 5)),
        ("__shfl_sync(FULL, t, t + 1, 8)", LANE & 24 | (LANE + 1) & 7),
        ("__shfl_up_sync(FULL, t, 3, 16)", np.where(LANE % 16 >= 3, LANE - 3, LANE)),
        ("__shfl_down_sync(FULL, t, 3, 16)", np.where(LANE % 16 < 13, LANE + 3, LANE)),
        ("__shfl_xor_sync(FULL, t, 9)", LANE ^ 9),
        ("__shfl_xor_sync(FULL, (long long)t << 32, 1) >> 32", LANE ^ 1),
        ("__shfl_sync(t < 16 ? 0xffff : 0xffff0000, t, 0, 16)", LANE & 16),
        ("__ballot_sync(FULL, t % 8 == 1)", np.full(32, 0x02020202)),
        (
            "__any_sync(0xfu << (t & 28), t == 6) + 2 * __all_sync(0xfu << (t & 28), t < 9)",
            [2] * 4 + [3] * 4 + [0] * 24,
        ),
        ("__uni_sync(FULL, t > 40) + 2 * __uni_sync(FULL, t > 4)", np.full(32, 1)),
    ],
)
def test_shuffles_and_votes(cuda, arch, run, expression, expected):
    source = f"KERNEL(int* out) {{ int t = threadIdx.x; out[t] = {expression}; }}"
    np.testing.assert_array_equal(run(cuda(source, arch)), expected)


def test_matches_and_reductions(cuda, run):
    source = """
    KERNEL(int* out) {
        int t = threadIdx.x, same, differ;
        out[t] = __match_any_sync(FULL, t / 4);
        out[32 + t] = __match_all_sync(FULL, 1ll << 40, &same) + 2 * __match_all_sync(FULL, t, &differ);
        out[32 + t] += 4 * same + differ;
        out[64 + t] = __reduce_add_sync(FULL, t) + __reduce_min_sync(FULL, t - 9) + __reduce_max_sync(FULL, t + 0u);
        out[96 + t] = __reduce_or_sync(FULL, t) + __reduce_and_sync(FULL, t | 64) + __reduce_xor_sync(FULL, t == 3);
    }"""
    matches, all_same, sums, bits = run(cuda(source), size=128).reshape(4, 32)
    np.testing.assert_array_equal(matches.view(np.uint32), 15 << (LANE & 28))
    assert (set(all_same), set(sums), set(bits)) == ({3}, {496 - 9 + 31}, {31 + 64 + 1})


BOTH_ARMS = """
    and.b32 %r0, %tid_x, 1; setp.eq.u32 %p0, %r0, 0; @%p0 bra EVEN;
    shfl.sync.bfly.b32 %r1, 100, 1, 31, -1; bra JOIN;
    EVEN: shfl.sync.bfly.b32 %r1, %tid_x, 1, 31, -1;
    JOIN: st.u32 [%mine], %r1;"""


def test_lanes_meet_across_branches_only_from_sm_70(ptx, run, fault):
    np.testing.assert_array_equal(run(ptx(BOTH_ARMS, "sm_70")), np.where(LANE % 2, LANE - 1, 100))
    assert "before sm_70" in fault("divergence", ptx(BOTH_ARMS, "sm_61"))


AFTER_A_SKIPPED_BLOCK = """
    mov.u32 %r0, 0; setp.ne.u32 %p0, %tid_x, 0; @%p0 bra SKIP;
    mov.u32 %r0, 7;
    SKIP: {sync} activemask.b32 %r2; shfl.sync.idx.b32 %r1, %r0, 0, 31, -1;
    popc.b32 %r2, %r2; mad.lo.u32 %r1, %r2, 10, %r1; st.u32 [%mine], %r1;"""


def test_split_lanes_need_not_rejoin_without_a_barrier(ptx, arch, run, fault):
    careless, careful = (AFTER_A_SKIPPED_BLOCK.format(sync=sync) for sync in ("", "bar.warp.sync -1;"))
    assert set(run(ptx(careless, arch))) == set(run(ptx(careful, arch, rejoin=False))) == {327}
    if arch == "sm_61":
        fault("divergence", ptx(careless, arch, rejoin=False))
    else:
        assert run(ptx(careless, arch, rejoin=False)).tolist() == [17] + [317] * 31


def test_split_lanes_rejoin_inside_a_function(ptx, run):
    before = """.func (.reg .b32 %y) spread(.reg .b32 %x) { bar.warp.sync -1; shfl.sync.idx.b32 %y, %x, 0, 31, -1; }"""
    body = """
        mov.u32 %r0, 0; setp.ne.u32 %p0, %tid_x, 0; @%p0 bra SKIP; mov.u32 %r0, 7;
        SKIP: call (%r1), spread, (%r0); st.u32 [%mine], %r1;"""
    assert set(run(ptx(body, "sm_61", before, rejoin=False))) == {7}


def test_a_loop_that_is_placed_after_the_shuffle_that_follows_it(ptx, arch, run):
    body = """
        mov.u32 %r0, 0; bra TEST;
        AFTER: shfl.sync.bfly.b32 %r1, %r0, 31, 31, -1; st.u32 [%mine], %r1; ret;
        BODY: add.u32 %r0, %r0, 1;
        TEST: setp.lt.u32 %p0, %r0, %tid_x; @%p0 bra BODY; bra AFTER;"""
    np.testing.assert_array_equal(run(ptx(body, arch)), LANE[::-1])


def test_lanes_that_have_returned_are_not_waited_for(cuda, arch, run):
    source = """
    KERNEL(int* out) {
        __shared__ int values[64];
        int t = threadIdx.x;
        if (t >= 40) return;
        values[t] = __popc(__ballot_sync(FULL, 1));
        __syncthreads();
        out[t] = values[39 - t];
    }"""
    assert run(cuda(source, arch), 96).tolist() == [8] * 8 + [32] * 32 + [0] * 56


def test_nor_are_lanes_on_their_way_to_return(ptx, arch, run):
    body = """
        setp.lt.u32 %p0, %tid_x, 3; @%p0 bra WORK; bra.uni END;
        WORK: vote.sync.ballot.b32 %r0, 1, -1; st.u32 [%mine], %r0;
        END: ret;"""
    for seed in range(6):
        assert run(ptx(body, arch, seed=seed))[:4].tolist() == [7, 7, 7, 0]


@pytest.mark.parametrize("options", [(), ("-G",)], ids=["optimised", "debug"])
def test_a_value_from_an_absent_lane_may_be_ignored(cuda, arch, run, options):
    source = """
    KERNEL(int* out) {
        int t = threadIdx.x, sum = t, most = t;
        for (int distance = 16; distance; distance /= 2) {
            int other = __shfl_down_sync(0xfffff, sum, distance), rival = __shfl_down_sync(0xfffff, most, distance);
            if (t + distance < 20) sum += other;
            if (t + distance < 20 && rival > most) most = rival;
        }
        out[t] = sum * 100 + most;
    }"""
    assert run(cuda(source, arch, options), 20)[0] == 19019


LOCK = """
__device__ int lock;
KERNEL(int* out) {
    while (atomicCAS(&lock, 0, 1)) {}
    __threadfence();
    out[0]++;
    __threadfence();
    atomicExch(&lock, 0);
}"""


@pytest.mark.parametrize("seed", [0, 3])
def test_a_lock_inside_a_warp_makes_progress_only_from_sm_70(cuda, run, fault, seed):
    assert run(cuda(LOCK, "sm_70", seed=seed), 96, 5)[0] == 480
    assert run(cuda(LOCK, "sm_61", seed=seed), 1, 50)[0] == 50
    assert "before sm_70" in fault("deadlock", cuda(LOCK, "sm_61", seed=seed))


def test_a_lane_can_wait_for_another_of_its_warp(cuda, run):
    source = """
    KERNEL(volatile int* out) {
        int t = threadIdx.x;
        if (t < 31) while (!out[t + 1]) {}
        out[t] = 32 - t;
    }"""
    np.testing.assert_array_equal(run(cuda(source)), 32 - LANE)


@pytest.mark.parametrize("seed", [0, 5])
def test_blocks_that_fit_on_the_gpu_can_wait_for_each_other(cuda, arch, run, seed):
    source = """
    __device__ unsigned arrived;
    __device__ int values[40];
    KERNEL(int* out) {
        if (threadIdx.x == 63) values[blockIdx.x] = blockIdx.x;
        __syncthreads();
        if (threadIdx.x == 0) {
            __threadfence();
            atomicAdd(&arrived, 1);
            while (*(volatile unsigned*)&arrived < gridDim.x) {}
        }
        __syncthreads();
        out[blockIdx.x * 64 + threadIdx.x] = values[39 - blockIdx.x];
    }"""
    np.testing.assert_array_equal(run(cuda(source, arch, seed=seed), 64, 40), np.arange(40)[::-1].repeat(64))


def test_barriers_that_reduce(cuda, arch, run):
    source = """
    KERNEL(int* out) {
        int t = threadIdx.x;
        out[t] = __syncthreads_count(t % 3 == 0) + 100 * __syncthreads_or(t == 69) + 1000 * __syncthreads_and(t < 69)
            + 10000 * __syncthreads_and(t < 70);
    }"""
    assert set(run(cuda(source, arch), 70)) == {10124}


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_producer_and_a_consumer_with_named_barriers(cuda, arch, run, seed):
    source = """
    KERNEL(int* out) {
        __shared__ int buffer[32];
        int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
        for (int round = 0; round < 4; round++) {
            if (warp == 0) {
                buffer[lane] = round * lane;
                asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
            } else if (warp == 1) {
                asm volatile("bar.sync 1, 64;" ::: "memory");
                out[lane] += buffer[31 - lane];
                asm volatile("bar.arrive 2, 64;" ::: "memory");
            }
        }
    }"""
    np.testing.assert_array_equal(run(cuda(source, arch, seed=seed), 96)[:32], 6 * LANE[::-1])


def test_an_unaligned_barrier_may_be_reached_in_two_places(ptx, run, fault):
    body = """
        setp.lt.u32 %p0, %tid_x, 40; @%p0 bra OTHER;
        barrier.red.popc.u32 %r0, 0, 1; bra JOIN;
        OTHER: barrier.red.popc.u32 %r0, 0, 0;
        JOIN: st.u32 [%mine], %r0;"""
    assert set(run(ptx(body, "sm_70"), 64)) == {24}
    fault("divergence", ptx(body, "sm_61"), 64)


def test_a_seed_varies_the_order_and_repeats(cuda, run):
    source = """
    __device__ int next;
    KERNEL(int* out) {
        int t = blockIdx.x * blockDim.x + threadIdx.x;
        if (t % 2) out[t] = atomicAdd(&next, 1); else out[t] = -atomicSub(&next, -2);
    }"""
    orders = [abs(run(cuda(source, seed=seed), 128, 6)).reshape(6, 4, 32) for seed in (1, *range(1, 9))]
    np.testing.assert_array_equal(orders[0], orders[1])
    assert len({order[:, 0, 0].argmin() for order in orders}) > 1
    assert len({order[0, :, 0].argmin() for order in orders}) > 1
    assert len({order[0, 0, :2].argmin() for order in orders}) > 1


def test_a_long_computation_is_not_taken_for_a_spin(cuda, run):
    source = """
    KERNEL(volatile int* out) {
        unsigned x = 1;
        for (int i = 0; i < 3000000 && !out[1]; i++) x = x * 3 + 1;
        out[0] = x;
    }"""
    expected = (pow(3, 3000001, 2**33) - 1) // 2
    assert run(cuda(source), 1, size=2).view(np.uint32)[0] == expected


def test_a_spin_may_write_but_only_progress_keeps_it_alive(cuda, run, fault):
    source = "KERNEL(volatile int* out) {{ while (out[{}] < 4000000) atomicAdd((int*)out, 1); }}"
    assert run(cuda(source.format(0)), 1)[0] == 4000000
    fault("deadlock", cuda(source.format(1)), 1, size=2)


def test_a_loop_whose_state_is_all_in_memory_is_not_taken_for_a_spin(cuda, run):
    source = """
    KERNEL(volatile int* bits) {
        for (int i = 0; i < 21; i = bits[i] ? 0 : i + 1) bits[i] ^= 1;
    }"""
    module = cuda(source, checks="memory")
    assert not run(module, 1, size=21).any()
    assert module.counters.warp_instructions > 2**25


@pytest.mark.parametrize(
    ("index", "sectors", "conflicts"),
    [
        ("t", 4, 0),
        ("0", 1, 0),
        ("2 * t", 8, 1),
        ("32 * t", 32, 31),
        ("33 * t", 32, 0),
        ("t % 2 * 64", 2, 1),
        ("31 - t", 4, 0),
    ],
)
def test_counters_of_memory(cuda, run, index, sectors, conflicts):
    source = f"""
    KERNEL(volatile int* out) {{
        __shared__ volatile int tile[1056];
        int t = threadIdx.x;
        tile[{index}] = out[{index}];
    }}"""
    module = cuda(source)
    run(module, size=1056)
    assert (module.counters.global_sectors, module.counters.bank_conflicts) == (sectors, conflicts)


def test_counters_of_instructions(ptx, run):
    module = ptx("setp.lt.u32 %p0, %tid_x, 8; @!%p0 bra SKIP; add.u32 %r0, 1, 1; SKIP: bar.sync 0; ret;")
    run(module, 64, 3)
    counters = module.counters
    assert (counters.warp_instructions, counters.thread_instructions) == (3 * (2 * 7 + 1), 3 * (64 * 7 + 8))
    assert (counters.barriers, counters.lane_use) == (3, (64 * 7 + 8) / (15 * 32))


def test_lanes_rejoin_after_one_has_waited_for_the_host(cuda, run, arch, capsys):
    source = 'KERNEL(int* out) { if (threadIdx.x == 3) printf("three"); out[threadIdx.x] = __activemask(); }'
    assert (run(cuda(source, arch)) == -1).all()
    assert capsys.readouterr().out == "three"
