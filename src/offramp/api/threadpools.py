"""Shows the thread pool to threadpoolctl, with which scikit-learn and others keep pools from crowding each other."""

import threadpoolctl


class Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = "openmp"
    internal_api = "offramp"
    # threadpoolctl finds a pool by its shared library. Ours has none, so it goes by one that is always loaded: NumPy's.
    filename_prefixes = ("_multiarray_umath",)

    def get_num_threads(self) -> int:
        from offramp.api.routines import omp_get_max_threads  # which takes a while, so not at start-up

        return int(omp_get_max_threads())

    def set_num_threads(self, num_threads: int) -> None:
        from offramp.api.routines import omp_set_num_threads

        omp_set_num_threads(max(num_threads, 1))

    def get_version(self) -> None:
        return None


threadpoolctl.register(Controller)
