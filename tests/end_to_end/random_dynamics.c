/* Random SDEs with independent solutions, run with the default steps. A run must be right within
 * four standard errors plus the tolerance, or fail, and at least 97% must succeed.
 *
 * Environment variables: PROBLEMS is the number of problems of each test, FIRST_PROBLEM the first
 * seed, and PARTICLES the ensemble size. */
#include "harness/hdf5_reader.h"
#include "harness/subprocess.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <undiffuse/noise.h>

enum { DEFAULT_PROBLEM_COUNT = 8, DEFAULT_PARTICLE_COUNT = 2048, UNIFORM_COUNT = 64 };
/* The state of a linear problem is augmented with the sine and cosine of its forcing. */
enum { MAX_DIM = 3, SINE = MAX_DIM, COSINE, SIZE };

typedef struct random_stream {
    double uniforms[UNIFORM_COUNT];
    size_t index;
} random_stream;

typedef struct problem {
    const char *data, *process;
    size_t dim;
    double mean[MAX_DIM], variance[MAX_DIM]; /* at the end */
} problem;

typedef struct matrix {
    double at[SIZE][SIZE];
} matrix;

static double draw_uniform(random_stream *stream, double low, double high)
{
    REQUIRE(stream->index < UNIFORM_COUNT, "the problem needs more than %d numbers", UNIFORM_COUNT);
    return low + (high - low) * stream->uniforms[stream->index++];
}

static double draw_log_uniform(random_stream *stream, double low, double high)
{
    return exp(draw_uniform(stream, log(low), log(high)));
}

/* Returns a b, or a times the transpose of b. */
static matrix multiply_matrices(matrix a, matrix b, bool is_transposed)
{
    matrix product = {};
    for (size_t i = 0; i < SIZE; i++)
        for (size_t j = 0; j < SIZE; j++)
            for (size_t k = 0; k < SIZE; k++)
                product.at[i][j] += a.at[i][k] * (is_transposed ? b.at[j][k] : b.at[k][j]);
    return product;
}

static matrix combine_matrices(double a_weight, matrix a, double b_weight, matrix b)
{
    for (size_t i = 0; i < SIZE; i++)
        for (size_t j = 0; j < SIZE; j++)
            a.at[i][j] = a_weight * a.at[i][j] + b_weight * b.at[i][j];
    return a;
}

static matrix create_diagonal(size_t count, double value)
{
    matrix diagonal = {};
    for (size_t i = 0; i < count; i++)
        diagonal.at[i][i] = value;
    return diagonal;
}

/* Computes exp(A t) and the covariance that noise with covariance rate Q adds, by Taylor series
 * over a short time and then repeated doubling. */
static void solve_linear_sde(matrix a, matrix q, double t, matrix *propagator, matrix *covariance)
{
    enum { DOUBLING_COUNT = 18, TERM_COUNT = 16 };
    const double h = ldexp(t, -DOUBLING_COUNT);
    matrix term = *propagator = create_diagonal(SIZE, 1);
    matrix covariance_term = *covariance = combine_matrices(h, q, 0, q);
    for (int k = 1; k < TERM_COUNT; k++) {
        term = combine_matrices(h / k, multiply_matrices(a, term, false), 0, term);
        *propagator = combine_matrices(1, *propagator, 1, term);
        covariance_term =
            combine_matrices(h / (k + 1), multiply_matrices(a, covariance_term, false), h / (k + 1),
                             multiply_matrices(covariance_term, a, true));
        *covariance = combine_matrices(1, *covariance, 1, covariance_term);
    }
    for (int i = 0; i < DOUBLING_COUNT; i++) {
        const matrix left = multiply_matrices(*propagator, *covariance, false);
        *covariance =
            combine_matrices(1, *covariance, 1, multiply_matrices(left, *propagator, true));
        *propagator = multiply_matrices(*propagator, *propagator, false);
    }
}

/* Rates are per span, so each problem has up to 1000 relaxation times, 60 radians of oscillation
 * and 600 radians of forcing. The matrix is block triangular, and therefore stable. */
static matrix draw_drift_matrix(random_stream *stream, size_t dim, double span)
{
    matrix a = {};
    for (size_t i = 0; i < dim; i++) {
        a.at[i][i] = -draw_log_uniform(stream, 0.1, 1000) / span;
        for (size_t j = 0; j < i; j++)
            a.at[i][j] = a.at[i][i] * draw_uniform(stream, -1, 1);
        if (draw_uniform(stream, 0, 1) < 0.5)
            a.at[i][SINE] = draw_log_uniform(stream, 0.3, 3) * fmax(-a.at[i][i], 10 / span);
    }
    if (dim > 1 && draw_uniform(stream, 0, 1) < 0.6) {
        const double frequency = draw_log_uniform(stream, 3, 60) / span;
        const double aspect = draw_log_uniform(stream, 0.2, 5);
        a.at[0][1] = frequency * aspect;
        a.at[1][0] = -frequency / aspect;
    }
    a.at[SINE][COSINE] = draw_log_uniform(stream, 3, 600) / span;
    a.at[COSINE][SINE] = -a.at[SINE][COSINE];
    return a;
}

static problem draw_linear_problem(random_stream *stream)
{
    problem result = {.dim = (size_t)draw_uniform(stream, 1, MAX_DIM + 1)};
    const double span = draw_log_uniform(stream, 0.01, 1000);
    const double diffusion = draw_log_uniform(stream, 0.3, 30) / sqrt(span);
    const double std = draw_log_uniform(stream, 0.05, 2);
    const matrix a = draw_drift_matrix(stream, result.dim, span);
    double initial_mean[SIZE] = {[COSINE] = 1};
    const char *drift = "", *means = "";
    for (size_t i = 0; i < result.dim; i++) {
        initial_mean[i] = draw_uniform(stream, -3, 3);
        means = FORMAT("%s%.17g, ", means, initial_mean[i]);
        drift = FORMAT("%s\"%.17g*sin(%.17g*t)", drift, a.at[i][SINE], a.at[SINE][COSINE]);
        for (size_t j = 0; j < result.dim; j++)
            drift = FORMAT("%s %+.17g*x%zu", drift, a.at[i][j], j + 1);
        drift = FORMAT("%s\", ", drift);
    }
    result.data = FORMAT("{type: gaussian, mean: [%s], std: %.17g}", means, std);
    result.process = FORMAT("drift: [%s], diffusion: %.17g, t_max: %.17g", drift, diffusion, span);

    matrix propagator, covariance;
    solve_linear_sde(a, create_diagonal(result.dim, diffusion * diffusion), span, &propagator,
                     &covariance);
    for (size_t i = 0; i < result.dim; i++) {
        result.variance[i] = covariance.at[i][i];
        for (size_t j = 0; j < SIZE; j++)
            result.mean[i] += propagator.at[i][j] * initial_mean[j];
        for (size_t j = 0; j < result.dim; j++)
            result.variance[i] += pow(std * propagator.at[i][j], 2);
    }
    return result;
}

/* The particles start in the equilibrium exp(-U), and must stay in it. */
static problem draw_potential_problem(random_stream *stream)
{
    enum { NODE_COUNT = 20000 };
    const double radius = 5;
    const double depth = draw_log_uniform(stream, 0.3, 6), well = draw_uniform(stream, -0.5, 1.5);
    const double tilt = draw_uniform(stream, -1, 1), ripple = draw_uniform(stream, 0, 1);
    const double wavenumber = draw_uniform(stream, 1, 8);
    const double temperature = draw_log_uniform(stream, 0.01, 100);
    const double span = draw_log_uniform(stream, 0.3, 30) / temperature;
    double sums[3] = {};
    for (size_t i = 0; i < NODE_COUNT; i++) {
        const double x = radius * (2 * ((double)i + 0.5) / NODE_COUNT - 1);
        const double density =
            exp(-depth * pow(x * x - well, 2) - tilt * x - ripple * cos(wavenumber * x));
        for (size_t power = 0; power < 3; power++)
            sums[power] += density * pow(x, (double)power);
    }
    const double mean = sums[1] / sums[0];
    return (problem){
        .data = FORMAT("{type: formula, box: [%g, %g], log_density: \"%.17g*(x1^2 %+.17g)^2 "
                       "%+.17g*x1 %+.17g*cos(%.17g*x1)\"}",
                       -radius, radius, -depth, -well, -tilt, -ripple, wavenumber),
        .process = FORMAT("drift: \"%.17g*(%.17g*x1*(x1^2 %+.17g) %+.17g %+.17g*sin(%.17g*x1))\", "
                          "diffusion: %.17g, t_max: %.17g",
                          temperature, -4 * depth, -well, -tilt, ripple * wavenumber, wavenumber,
                          sqrt(2 * temperature), span),
        .dim = 1,
        .mean = {mean},
        .variance = {sums[2] / sums[0] - mean * mean},
    };
}

static size_t read_environment_count(const char *name, size_t fallback)
{
    const char *text = getenv(name);
    return text ? strtoul(text, nullptr, 10) : fallback;
}

/* Checks the last `dim` values, and adds their squared errors, in standard errors, to *sum. */
static void check_final_estimates(const char *path, size_t dim, const double *expected,
                                  const double *allowed_biases, double *sum)
{
    const dataset estimate = read_dataset(path);
    const double *values = estimate.values + estimate.count - dim;
    const double *se = read_dataset(FORMAT("%s_se", path)).values + estimate.count - dim;
    for (size_t i = 0; i < dim; i++) {
        CHECK_NEAR(values[i], expected[i], 4 * se[i] + allowed_biases[i]);
        *sum += pow((values[i] - expected[i]) / se[i], 2);
    }
}

static void check_random_problems(problem (*draw_problem)(random_stream *), const char *name)
{
    const size_t count = read_environment_count("PROBLEMS", DEFAULT_PROBLEM_COUNT);
    const size_t first_seed = read_environment_count("FIRST_PROBLEM", 0);
    const size_t particle_count = read_environment_count("PARTICLES", DEFAULT_PARTICLE_COUNT);
    const double tolerance = fmax(0.5 / sqrt((double)particle_count), 1e-3);
    size_t success_count = 0, estimate_count = 0;
    double squared_error_sum = 0;
    for (size_t seed = first_seed; seed < first_seed + count; seed++) {
        random_stream stream = {};
        und_particle_uniforms(&(und_noise){.key = und_noise_key_for(seed, name)}, 0, UNIFORM_COUNT,
                              stream.uniforms);
        const problem drawn = draw_problem(&stream);
        const char *yaml =
            FORMAT("seed: %zu\ndata: %s\nprocess: {type: formula, %s}\n"
                   "stages: {run: {do: simulate, direction: forward, particles: %zu}}\n",
                   seed, drawn.data, drawn.process, particle_count);
        set_test_context("%s", yaml);
        const process_result result = try_experiment(yaml, "");
        if (result.status != 0) {
            CHECK(result.status == 1);
            continue;
        }
        success_count++;
        double mean_biases[MAX_DIM], variance_biases[MAX_DIM];
        for (size_t i = 0; i < drawn.dim; i++) {
            mean_biases[i] = tolerance * sqrt(drawn.variance[i]);
            variance_biases[i] = M_SQRT2 * tolerance * drawn.variance[i];
        }
        check_final_estimates("run/mean", drawn.dim, drawn.mean, mean_biases, &squared_error_sum);
        check_final_estimates("run/variance", drawn.dim, drawn.variance, variance_biases,
                              &squared_error_sum);
        estimate_count += 2 * drawn.dim;
    }
    set_test_context("%zu of %zu problems succeeded", success_count, count);
    CHECK((double)success_count >= 0.97 * (double)count);
    if (count != DEFAULT_PROBLEM_COUNT)
        printf("%zu of %zu succeeded, with a root-mean-square error of %.2f se; ", success_count,
               count, sqrt(squared_error_sum / (double)estimate_count));
}

static void test_linear_sdes_match_matrix_exponential()
{
    check_random_problems(draw_linear_problem, "linear");
}

static void test_potentials_preserve_their_equilibrium()
{
    check_random_problems(draw_potential_problem, "potential");
}

SUITE(random_dynamics, TEST(test_linear_sdes_match_matrix_exponential),
      TEST(test_potentials_preserve_their_equilibrium))
