/* Spelling suggestions for an unknown word. */
#include <undiffuse/node.h>

#include <ctype.h>
#include <string.h>

enum { MAX_WORD_LENGTH = 63, LETTERS_PER_EDIT = 3, MIN_SUBSTRING_LENGTH = 3 };

static bool is_same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Counts insertions, deletions, substitutions and adjacent transpositions, ignoring case. */
static size_t compute_edit_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, MAX_WORD_LENGTH), b_length = strnlen(b, MAX_WORD_LENGTH);
    size_t distances[MAX_WORD_LENGTH + 1][MAX_WORD_LENGTH + 1] = {{}};
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            size_t distance = i + j;
            if (i && j)
                distance =
                    und_smaller(und_smaller(distances[i - 1][j], distances[i][j - 1]) + 1,
                                distances[i - 1][j - 1] + !is_same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && is_same_letter(a[i - 1], b[j - 2]) &&
                is_same_letter(a[i - 2], b[j - 1]))
                distance = und_smaller(distance, distances[i - 2][j - 2] + 1);
            distances[i][j] = distance;
        }
    return distances[a_length][b_length];
}

/* Returns an index into `choices`, or `count` if none is close enough. */
static size_t find_nearest_choice(const char *word, const char *const *choices, size_t count)
{
    size_t best_index = count;
    size_t min_distance = (strlen(word) + 1) / LETTERS_PER_EDIT + 1;
    for (size_t i = 0; i < count; i++) {
        size_t distance = compute_edit_distance(word, choices[i]);
        if (distance < min_distance) {
            best_index = i;
            min_distance = distance;
        }
    }
    return best_index;
}

/* Returns the index of the only choice that contains `word` or is contained in it, as "steps" is in
 * "num_steps", or `count` if there is not exactly one. */
static size_t find_unique_substring_match(const char *word, const char *const *choices,
                                          size_t count)
{
    size_t match_index = count;
    for (size_t i = 0; i < count; i++) {
        if (und_smaller(strlen(word), strlen(choices[i])) < MIN_SUBSTRING_LENGTH ||
            !(strcasestr(word, choices[i]) || strcasestr(choices[i], word)))
            continue;
        if (match_index < count)
            return count;
        match_index = i;
    }
    return match_index;
}

const char *und_suggest(und_arena *arena, const char *word, const char *const *choices,
                        size_t count)
{
    if (!count)
        return "there are none";
    size_t match_index = find_nearest_choice(word, choices, count);
    if (match_index == count)
        match_index = find_unique_substring_match(word, choices, count);
    if (match_index < count)
        return und_format(arena, "did you mean \"%s\"?", choices[match_index]);

    const char *text =
        und_format(arena, "the %s %s", count > 1 ? "choices are" : "only choice is", choices[0]);
    for (size_t i = 1; i < count; i++)
        text = und_format(arena, "%s%s%s", text, i + 1 < count ? ", " : " and ", choices[i]);
    return text;
}
