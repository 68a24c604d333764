/* Models fitted to tables: low-rank Gaussians, `gmm`, the base of a network, and early stopping. */
#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <undiffuse/matrix.h>
#include <undiffuse/noise.h>

#include <math.h>

#define TABLE "data: {type: file, path: table.csv}\n"
#define ROWS "start: {type: file, path: table.csv}"

static double *draw_normals(size_t count, uint64_t seed)
{
    double *values = und_take(get_test_arena(), count, sizeof *values);
    und_particle_normals(&(und_noise){.particle = seed}, UND_DRAW_DATA, count, values);
    return values;
}

static void write_table(size_t row_count, size_t dim, const double *values)
{
    FILE *file = create_file("table.csv");
    for (size_t i = 0; i < dim; i++)
        fprintf(file, "x%zu%c", i, i + 1 < dim ? ',' : '\n');
    for (size_t i = 0; i < row_count * dim; i++)
        fprintf(file, "%.17g%c", values[i], (i + 1) % dim ? ',' : '\n');
    fclose(file);
}

/* Two equal clusters, 10 standard deviations apart, whose columns have the correlation 0.8. */
static void write_clusters(size_t row_count)
{
    double *x = draw_normals(2 * row_count, 1);
    for (size_t row = 0; row < row_count; row++) {
        x[2 * row + 1] = 0.8 * x[2 * row] + 0.6 * x[2 * row + 1];
        x[2 * row] += row % 2 ? 5 : -5;
    }
    write_table(row_count, 2, x);
}

/* Covers both eigensolvers, and both Gram matrices. */
static void test_principal_axes_reconstruct_scatter_matrix()
{
    static const size_t shapes[][2] = {{40, 5}, {90, 70}, {7, 100}, {50, 130}};
    for (size_t shape = 0; shape < sizeof shapes / sizeof *shapes; shape++) {
        const size_t count = shapes[shape][0], dim = shapes[shape][1];
        const double *rows = draw_normals(count * dim, shape);
        double *values = draw_normals(dim, 0), *axes = draw_normals(dim * dim, 0), max_error = 0;
        const size_t rank = und_compute_principal_axes(count, dim, rows, dim, values, axes);
        CHECK(rank == und_smaller(count, dim));
        for (size_t i = 0; i < dim * dim; i++) {
            double error = 0;
            for (size_t k = 0; k < count; k++)
                error += rows[k * dim + i / dim] * rows[k * dim + i % dim];
            for (size_t a = 0; a < rank; a++)
                error -= values[a] * axes[a * dim + i / dim] * axes[a * dim + i % dim];
            max_error = fmax(max_error, fabs(error));
        }
        CHECK_NEAR(max_error, 0, 1e-13 * values[0]); /* rounding */
    }
}

/* Repeating the rows keeps the covariance, but selects the full-rank representation. */
static void test_low_rank_gaussian_matches_full_rank()
{
    enum { ROW_COUNT = 10, DIM = 70, REPEAT_COUNT = 4 };
    static const char *const outputs[] = {"exact/samples", "steps/samples", "l/log_likelihood"};
    double *x = draw_normals(REPEAT_COUNT * ROW_COUNT * DIM, 2);
    for (size_t i = ROW_COUNT * DIM; i < REPEAT_COUNT * ROW_COUNT * DIM; i++)
        x[i] = x[i % (ROW_COUNT * DIM)];
    dataset expected[3];
    for (size_t run = 0; run < 2; run++) {
        write_table(run ? ROW_COUNT : REPEAT_COUNT * ROW_COUNT, DIM, x);
        run_experiment(TABLE "model: wiener\nstages:\n"
                             "  exact: {do: simulate, integrator: exact, steps: 3, particles: 8,"
                             " prior: standard, t_end: 0.1}\n"
                             "  steps: {do: simulate, integrator: euler, steps: 20, particles: 8,"
                             " prior: standard, t_end: 0.1, grid: uniform}\n"
                             "  l: {do: likelihood, " ROWS ", examples: 8, t_min: 0.1, steps: 20,"
                             " integrator: rk4, grid: uniform}\n",
                       "");
        for (size_t k = 0; k < 3; k++) {
            const dataset actual = read_dataset(outputs[k]);
            set_test_context("%s", outputs[k]);
            for (size_t i = 0; run && i < actual.count; i++)
                CHECK_NEAR(actual.values[i], expected[k].values[i], 1e-8); /* rounding */
            expected[k] = actual;
        }
    }
}

static void test_gmm_recovers_clusters()
{
    write_clusters(600);
    const char *experiment = TABLE "model: gmm\nstages: {l: {do: likelihood, " ROWS "}}\n";
    run_experiment(experiment, "--threads 1");
    const double entropy = log(2 * M_PI * M_E * 0.6) + M_LN2;
    check_estimate("l/mean_log_likelihood", 0, -entropy, 0);
    CHECK_CONTAINS(read_attribute("l", "settings"), "components: 2");
    CHECK(rename(get_test_path("test.h5"), get_test_path("serial.h5")) == 0);
    run_experiment(experiment, "--threads 2 --set model.components=2");
    check_same_results("serial.h5", "test.h5");
    check_rejected(TABLE "model: {type: gmm, components: 601}\nstages: {s: {do: simulate}}\n",
                   "exceeds the 600 training rows");
}

/* Unequal loadings make the noise unequal after standardization. The two factors load on disjoint
 * columns, so the entropy has a closed form. */
static void test_base_fits_noise_of_each_column()
{
    enum { ROW_COUNT = 600, DIM = 260 };
    const double *factors = draw_normals(2 * ROW_COUNT, 4);
    double *x = draw_normals(ROW_COUNT * DIM, 5), squared_norms[2] = {};
    for (size_t i = 0; i < DIM; i++) {
        const double loading = 0.5 + 4.0 * (double)i / DIM;
        squared_norms[i % 2] += loading * loading;
        for (size_t row = 0; row < ROW_COUNT; row++)
            x[row * DIM + i] += loading * factors[2 * row + i % 2];
    }
    write_table(ROW_COUNT, DIM, x);
    run_experiment(TABLE "model: {type: mlp, hidden: [8], base: gaussian}\nstages:\n"
                         "  fit: {do: train, iterations: 1, batch: 16}\n"
                         "  l: {do: likelihood, " ROWS ", examples: 64}\n",
                   "");
    const double entropy =
        (DIM * log(2 * M_PI * M_E) + log1p(squared_norms[0]) + log1p(squared_norms[1])) / 2;
    /* Overfitting gains about 1 nat. Equal standardized noise loses tens of nats. */
    check_estimate("l/mean_log_likelihood", 0, -entropy, 1);
}

static void test_training_on_small_table_stops_early()
{
    write_clusters(120);
    run_experiment(TABLE "model: mlp\nstages: {fit: {do: train}, l: {do: likelihood, " ROWS "}}\n",
                   "");
    CHECK(isnan(read_last_value("fit/loss")));
    CHECK(read_dataset("fit/checked_iteration").values[0] == 0);
    CHECK(read_last_value("fit/test_loss") <= read_dataset("fit/checked_loss").values[0]);
    check_estimate("l/mean_log_likelihood", 0, -log(2 * M_PI * M_E * 0.6) - M_LN2, 0);
}

/* The likelihood uses the pullback, so the density integrates to 1 only if that includes the base,
 * the backbone and the fade. A high learning rate makes the correction large. */
static void test_corrected_base_has_normalized_density()
{
    enum { NODE_COUNT = 800 };
    const double spacing = 0.05;
    double *x = draw_normals(200, 3);
    for (size_t i = 0; i < 200; i++)
        x[i] = i % 20 ? x[i] : 6 * x[i];
    write_table(200, 1, x);
    const char *nodes = "";
    for (size_t i = 0; i < NODE_COUNT; i++)
        nodes = FORMAT("%s[%g], ", nodes, spacing * ((double)i - NODE_COUNT / 2.0));
    run_experiment(FORMAT(TABLE "model: {type: mlp, hidden: [16], base: gaussian}\nstages:\n"
                                "  fit: {do: train, iterations: 200, batch: 128,"
                                " optimizer: {learning_rate: 0.05}}\n"
                                "  l: {do: likelihood, start: {type: points, values: [%s]}}\n",
                          nodes),
                   "");
    const dataset log_density = read_dataset("l/log_likelihood");
    double mass = 0;
    for (size_t i = 0; i < log_density.count; i++)
        mass += spacing * exp(log_density.values[i]);
    CHECK_NEAR(mass, 1, 3e-3); /* the ODE solver's tolerance */
}

static void test_samples_keep_discrete_columns_discrete()
{
    enum { ROW_COUNT = 400, DIM = 12, NORMAL_COUNT = 2 };
    double *x = draw_normals(ROW_COUNT * DIM, 4);
    for (size_t i = 0; i < ROW_COUNT * DIM; i++)
        x[i] = i % DIM < NORMAL_COUNT ? x[i] : x[i] > 0;
    write_table(ROW_COUNT, DIM, x);
    run_experiment(TABLE "model: mlp\nstages:\n  fit: {do: train, iterations: 20}\n"
                         "  s: {do: simulate, particles: 128, steps: 100}\n",
                   "");
    const dataset samples = read_dataset("s/samples");
    size_t outlier_count = 0;
    for (size_t i = 0; i < samples.count; i++)
        outlier_count +=
            i % DIM >= NORMAL_COUNT && fabs(fabs(samples.values[i] - 0.5) - 0.5) > 0.01;
    CHECK(outlier_count <= 4); /* the broad components give 0.3 on average */
}

static void test_exact_model_samples_rows_of_heavy_tailed_table()
{
    enum { ROW_COUNT = 60 };
    double *x = draw_normals(ROW_COUNT, 5);
    for (size_t i = 0; i < ROW_COUNT; i++)
        x[i] = exp(5 * x[i]);
    write_table(ROW_COUNT, 1, x);
    run_experiment(TABLE "stages: {s: {do: simulate, particles: 256}}\n", "");
    const dataset samples = read_dataset("s/samples");
    for (size_t i = 0; i < samples.count; i++) {
        double error = INFINITY;
        for (size_t row = 0; row < ROW_COUNT; row++)
            error = fmin(error, fabs(samples.values[i] / x[row] - 1));
        CHECK_NEAR(error, 0, 0.25); /* 5 standard deviations of 1/20 of the smallest spacing */
    }
}

static void test_base_is_rejected_for_kernel_networks()
{
    check_rejected("data: moons\nprocess: {type: gaussian, steps: 10}\n"
                   "model: {type: rbf, output: kernel, base: mixture}\nstages: {f: {do: train}}\n",
                   "base = mixture requires");
}

SUITE(table_models, TEST(test_principal_axes_reconstruct_scatter_matrix),
      TEST(test_low_rank_gaussian_matches_full_rank), TEST(test_gmm_recovers_clusters),
      TEST(test_base_fits_noise_of_each_column), TEST(test_training_on_small_table_stops_early),
      TEST(test_corrected_base_has_normalized_density),
      TEST(test_samples_keep_discrete_columns_discrete),
      TEST(test_exact_model_samples_rows_of_heavy_tailed_table),
      TEST(test_base_is_rejected_for_kernel_networks))
