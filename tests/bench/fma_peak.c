/* Prints the machine's float32 multiply-add rate on all threads, in FLOP/s. */
#include <omp.h>
#include <stdio.h>
#include <undiffuse/parallel.h>
#include <undiffuse/simd.h>

/* Enough independent sums to fill two multiply-add units, in AVX2's registers or in AVX-512's. */
enum { AVX2_SUM_COUNT = 96, AVX512_SUM_COUNT = 192, ITERATION_COUNT = 20000000, REPEAT_COUNT = 5 };

UND_INLINE float run_fma_loop(int count, float factor)
{
    float sums[AVX512_SUM_COUNT];
    for (int i = 0; i < count; i++)
        sums[i] = (float)i;
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++)
#pragma omp simd /* prevents a loop interchange that would serialize each sum */
        for (int i = 0; i < count; i++)
            sums[i] = sums[i] * factor + factor;
    float total = 0;
    for (int i = 0; i < count; i++)
        total += sums[i];
    return total;
}

UND_VECTORISED static void run_fma_thread(void *count, size_t index)
{
    const float factor = 0.5F / (float)(index + 1);
    volatile float sink = *(int *)count == AVX512_SUM_COUNT ? run_fma_loop(AVX512_SUM_COUNT, factor)
                                                            : run_fma_loop(AVX2_SUM_COUNT, factor);
    (void)sink;
}

int main()
{
    const size_t thread_count = (size_t)und_thread_count();
    double max_rate = 0;
    for (int attempt = 0; attempt < 2 * REPEAT_COUNT; attempt++) {
        int count = attempt % 2 ? AVX512_SUM_COUNT : AVX2_SUM_COUNT;
        double start = omp_get_wtime();
        und_parallel_for(thread_count, run_fma_thread, &count);
        double rate = 2.0 * count * ITERATION_COUNT * thread_count / (omp_get_wtime() - start);
        max_rate = rate > max_rate ? rate : max_rate;
    }
    printf("%.4g\n", max_rate);
    return 0;
}
