// The benchmarks' kernels in plain CUDA C: one thread for each element, 32-bit indices, and shuffles for reductions.

#define KERNEL extern "C" __global__ void
#define IN const* __restrict__
#define OUT * __restrict__
#define X int(blockIdx.x * blockDim.x + threadIdx.x)
#define Y int(blockIdx.y * blockDim.y + threadIdx.y)
#define Z int(blockIdx.z * blockDim.z + threadIdx.z)
typedef long long int64;
typedef unsigned char uint8;

struct Sum { template <class T> __device__ T operator()(T a, T b) const { return a + b; } };
struct Max { __device__ float operator()(float a, float b) const { return fmaxf(a, b); } };

template <class T, class Op> __device__ T reduce_warp(T value, Op op) {
    for (int distance = 16; distance; distance /= 2) value = op(value, __shfl_down_sync(~0u, value, distance));
    return value;
}

// The result is in thread 0.
template <class T, class Op> __device__ T reduce_block(T value, T identity, Op op) {
    __shared__ T partial[32];
    value = reduce_warp(value, op);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x < 32) value = reduce_warp(threadIdx.x < blockDim.x / 32 ? partial[threadIdx.x] : identity, op);
    return value;
}

template <class T> __device__ void add_to(T* total, T value) {
    value = reduce_block(value, T(0), Sum());
    if (threadIdx.x == 0) atomicAdd(total, value);
}

// kernels.py

KERNEL triad(double OUT a, double IN b, double IN c, double scale, int n) {
    int i = X;
    if (i < n) a[i] = b[i] + scale * c[i];
}

KERNEL pi(double* area, double width, int n) {
    double x = (X + 0.5) * width;
    add_to(area, X < n ? 4.0 / (1.0 + x * x) : 0.0);
}

KERNEL total(double* sum, double IN x, int n) { add_to(sum, X < n ? x[X] : 0.0); }

KERNEL dot(float* sum, float IN x, float IN y, int n) { add_to(sum, X < n ? x[X] * y[X] : 0.0f); }

__device__ double normal_cdf(double x) { return 0.5 + 0.5 * erf(x * 0.7071067811865476); }

KERNEL black_scholes(double OUT price, double IN spot, double IN strike, double IN years, double rate,
                     double volatility, int n) {
    int i = X;
    if (i >= n) return;
    double spread = volatility * sqrt(years[i]);
    double d = (log(spot[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]) / spread;
    price[i] = spot[i] * normal_cdf(d) - strike[i] * exp(-rate * years[i]) * normal_cdf(d - spread);
}

KERNEL haversine(double OUT km, double IN lat1, double IN lon1, double IN lat2, double IN lon2, int n) {
    int i = X;
    if (i >= n) return;
    double p = sin(0.5 * (lat2[i] - lat1[i])), q = sin(0.5 * (lon2[i] - lon1[i]));
    km[i] = 12742.0 * asin(sqrt(p * p + cos(lat1[i]) * cos(lat2[i]) * q * q));
}

KERNEL mandelbrot(int OUT counts, int limit, int height, int width) {
    int i = Y, j = X, k = 0;
    if (i >= height || j >= width) return;
    double re = -2 + 3.0 * j / width, im = -1.5 + 3.0 * i / height, x = 0, y = 0;
    for (; k < limit && x * x + y * y <= 4.0; k++) {
        double next = x * x - y * y + re;
        y = 2 * x * y + im;
        x = next;
    }
    counts[i * width + j] = k;
}

KERNEL jacobi(double OUT b, double IN a, int rows, int n) {
    int i = Y + 1, j = X + 1;
    if (i < rows - 1 && j < n - 1)
        b[i * n + j] = 0.25 * (a[(i - 1) * n + j] + a[(i + 1) * n + j] + a[i * n + j - 1] + a[i * n + j + 1]);
}

KERNEL nbody(double OUT force, double IN x, double IN y, double IN z, double IN mass, int n) {
    int i = X;
    if (i >= n) return;
    double fx = 0, fy = 0, fz = 0;
    for (int j = 0; j < n; j++) {
        double dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
        double r2 = dx * dx + dy * dy + dz * dz + 1e-3, pull = mass[j] / (r2 * sqrt(r2));
        fx += dx * pull, fy += dy * pull, fz += dz * pull;
    }
    force[3 * i] = fx, force[3 * i + 1] = fy, force[3 * i + 2] = fz;
}

KERNEL matmul(double OUT c, double IN a, double IN b, int rows, int columns, int depth) {
    int i = Y, j = X;
    if (i >= rows || j >= columns) return;
    double s = 0;
    for (int k = 0; k < depth; k++) s += a[i * depth + k] * b[k * columns + j];
    c[i * columns + j] = s;
}

KERNEL spmv(double OUT y, int IN starts, int IN columns, double IN values, double IN x, int n) {
    int i = X;
    if (i >= n) return;
    double s = 0;
    for (int k = starts[i]; k < starts[i + 1]; k++) s += values[k] * x[columns[k]];
    y[i] = s;
}

KERNEL histogram(unsigned long long* bins, double IN x, int count, int n) {
    if (X < n) atomicAdd(bins + int(x[X] * count), 1ull);
}

KERNEL softmax(float OUT out, float IN x, int columns) {
    __shared__ float top, norm;
    x += blockIdx.x * columns, out += blockIdx.x * columns;
    float own = x[0];
    for (int j = threadIdx.x; j < columns; j += blockDim.x) own = fmaxf(own, x[j]);
    own = reduce_block(own, x[0], Max());
    if (threadIdx.x == 0) top = own;
    __syncthreads();
    own = 0;
    for (int j = threadIdx.x; j < columns; j += blockDim.x) own += out[j] = expf(x[j] - top);
    own = reduce_block(own, 0.0f, Sum());
    if (threadIdx.x == 0) norm = own;
    __syncthreads();
    for (int j = threadIdx.x; j < columns; j += blockDim.x) out[j] /= norm;
}

// more_kernels.py

KERNEL stencil_3d(double OUT out, double IN a, int depth, int rows, int n) {
    int i = Z + 1, j = Y + 1, k = X + 1, plane = rows * n, at = i * plane + j * n + k;
    if (i < depth - 1 && j < rows - 1 && k < n - 1)
        out[at] = (a[at - plane] + a[at + plane] + a[at - n] + a[at + n] + a[at - 1] + a[at + 1]) / 6;
}

KERNEL convolve_2d(float OUT out, float IN image, float IN weights, int rows, int n, int height, int width) {
    int i = Y, j = X;
    if (i >= rows || j >= n) return;
    float s = 0;
    for (int p = 0; p < height; p++)
        for (int q = 0; q < width; q++) s += image[(i + p) * (n + width - 1) + j + q] * weights[p * width + q];
    out[i * n + j] = s;
}

KERNEL clamped_blur(double OUT out, double IN a, int radius, int n) {
    int i = X;
    if (i >= n) return;
    double s = 0;
    for (int k = -radius; k <= radius; k++) s += a[min(max(i + k, 0), n - 1)];
    out[i] = s;
}

KERNEL life(uint8 OUT out, uint8 IN board, int n, int m) {
    int i = Y, j = X;
    if (i >= n || j >= m) return;
    int up = (i + n - 1) % n * m, row = i * m, down = (i + 1) % n * m, left = (j + m - 1) % m, right = (j + 1) % m;
    int live = board[up + left] + board[up + j] + board[up + right] + board[row + left] + board[row + right];
    live += board[down + left] + board[down + j] + board[down + right];
    out[row + j] = live == 3 || (live == 2 && board[row + j] == 1);
}

KERNEL nearest(int64 OUT labels, double IN points, double IN centres, int n, int count, int dimensions) {
    int i = X, label = -1;
    if (i >= n) return;
    double best = 1.0 / 0.0;
    for (int c = 0; c < count; c++) {
        double distance = 0;
        for (int d = 0; d < dimensions; d++) {
            double gap = points[i * dimensions + d] - centres[c * dimensions + d];
            distance += gap * gap;
        }
        if (distance < best) best = distance, label = c;
    }
    labels[i] = label;
}

KERNEL collatz(int64 OUT steps, int size) {
    if (X >= size) return;
    int count = 0;
    for (int64 n = X + 1; n != 1; count++) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
    steps[X] = count;
}

KERNEL count_primes(unsigned long long* count, int limit) {
    int n = X + 2, d = 2;
    while (n < limit && d * d <= n && n % d != 0) d++;
    add_to(count, (unsigned long long)(n < limit && d * d > n));
}

KERNEL hash_chain(int64 OUT out, int rounds, int n) {
    if (X >= n) return;
    int64 h = X + 1;
    for (int round = 0; round < rounds; round++) h = (h * 1103515245 + 12345) % 1000000007;
    out[X] = h;
}

KERNEL kepler(double OUT anomaly, double IN mean, double eccentricity, int n) {
    int i = X;
    if (i >= n) return;
    double e = mean[i];
    for (int round = 0; round < 50; round++) {
        double step = (e - eccentricity * sin(e) - mean[i]) / (1 - eccentricity * cos(e));
        e -= step;
        if (fabs(step) < 1e-10) break;
    }
    anomaly[i] = e;
}

KERNEL interpolate(double OUT out, double IN x, double IN table, int size, int n) {
    if (X >= n) return;
    double position = x[X] * (size - 1);
    int k = int(position);
    out[X] = table[k] + (position - k) * (table[k + 1] - table[k]);
}

KERNEL binary_search(int64 OUT out, double IN keys, double IN edges, int size, int n) {
    if (X >= n) return;
    int low = 0, high = size;
    while (low < high) {
        int middle = (low + high) / 2;
        if (edges[middle] < keys[X]) low = middle + 1;
        else high = middle;
    }
    out[X] = low;
}

KERNEL row_sums(double OUT out, double IN a, int rows, int n) {
    int i = X;
    if (i >= rows) return;
    double s = 0;
    for (int j = 0; j < n; j++) s += a[i * n + j] * a[i * n + j];
    out[i] = sqrt(s);
}

KERNEL distances(double OUT out, double IN a, int n, int dimensions) {
    int i = Y, j = X;
    if (i >= n || j >= n) return;
    double s = 0;
    for (int d = 0; d < dimensions; d++) {
        double gap = a[i * dimensions + d] - a[j * dimensions + d];
        s += gap * gap;
    }
    out[i * n + j] = sqrt(s);
}

KERNEL transpose(double OUT out, double IN a, int rows, int n) {
    int i = Y, j = X;
    if (i < rows && j < n) out[i * n + j] = a[j * rows + i];
}

KERNEL to_grey(uint8 OUT out, uint8 IN rgb, int rows, int n) {
    int at = Y * n + X;
    if (Y < rows && X < n) out[at] = int(0.299 * rgb[3 * at] + 0.587 * rgb[3 * at + 1] + 0.114 * rgb[3 * at + 2]);
}

KERNEL gaussians(float OUT out, float IN x, float IN centres, int count, int n) {
    int i = X;
    if (i >= n) return;
    float s = 0;
    for (int c = 0; c < count; c++) s += expf(-(x[i] - centres[c]) * (x[i] - centres[c]));
    out[i] = s;
}
