/* The exact score of the data, where it has a closed form. */
#include <undiffuse/categorical.h>
#include <undiffuse/mixture.h>
#include <undiffuse/plugin.h>

static bool create_categorical_model(const und_setup *setup, und_model *model)
{
    const und_data *data = setup->data;
    if (!und_data_has_symbol_distribution(data) || data->cropped)
        return und_refuse(setup, nullptr,
                          "this data (%zu rows of length %zu) has no known distribution, and is "
                          "not a small fixed set; give the data a `size`, or train a network",
                          data->count, data->dim);
    if (setup->rehearsal && !data->symbol_distribution) {
        *model = (und_model){
            .is_exact = true, .accepts_observed = true, .support = UND_CATEGORICAL_SUPPORT};
        return true;
    }
    return und_symbol_distribution_create_model(
        und_data_get_symbol_distribution(data, setup->arena), setup, model);
}

static bool create_exact(void *, const und_setup *setup, und_model *model)
{
    const und_data *data = setup->data;
    if (und_is_jump_process(setup->process) ||
        (und_is_categorical(setup->process) && data->symbol_distribution))
        return create_categorical_model(setup, model);
    if (data->mixture)
        return und_mixture_model(data->mixture, setup, model);
    if (data->count == 0)
        return und_refuse(
            setup, nullptr,
            "this data (dim = %zu) has no closed-form score; use `model: spectral` in up to 3 "
            "dimensions, give the data a `size` and use `model: empirical`, or train a network",
            data->dim);

    und_node *empirical = und_node_text(setup->arena, "empirical");
    empirical->place = setup->node->place;
    const und_node *spec = empirical;
    return und_make(setup, UND_MODEL, &spec, model);
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_MODEL,
    .name = "exact",
    .summary = "the true score, reverse kernel or symbol posterior of data with a closed form",
    .create.model = create_exact,
};
