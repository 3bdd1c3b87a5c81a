// Each step hands its pieces to the next one as it finds them, so no list of pieces is ever made.
#include "runtime/text/splitter.h"

#include "runtime/text/characters.h"

static bool run_from(const Splitter *splitter, Step *step, Span piece, bool is_first);

// A piece, while it is being cut into parts that are matches or lie between them.
typedef struct {
    const Splitter *splitter;
    Step *step;
    Span piece;
    bool is_first;
    int64_t start, end; // of the parts that are not yet handed on
    bool ends_with_match;
} Cutting;

static bool hand_on(Cutting *cutting) {
    int64_t start = cutting->start;
    cutting->start = cutting->end;
    return run_from(cutting->splitter, cutting->step + 1, span_part(cutting->piece, start, cutting->end),
                    cutting->is_first && start == 0);
}

static bool joins_previous(DlcSplitting splitting, bool previous_is_match, bool is_match) {
    switch (splitting) {
    case DLC_SPLIT_WITH_PREVIOUS: return is_match && !previous_is_match;
    case DLC_SPLIT_WITH_NEXT: return previous_is_match && !is_match;
    case DLC_SPLIT_CONTIGUOUS: return is_match == previous_is_match;
    case DLC_SPLIT_REMOVED:
    case DLC_SPLIT_ISOLATED: break;
    }
    return false;
}

static bool add_part(Cutting *cutting, int64_t end, bool was_found) {
    const DlcTextStep *given = cutting->step->given;
    bool is_match = was_found != (given->inverts != 0);
    if (!joins_previous((DlcSplitting)given->option, cutting->ends_with_match, is_match) && !hand_on(cutting))
        return false;
    cutting->end = end;
    cutting->ends_with_match = is_match;
    if (is_match && given->option == DLC_SPLIT_REMOVED)
        cutting->start = end;
    return true;
}

static bool cut(Cutting *cutting) {
    Search search = {cutting->step, .text = cutting->piece};
    while (search_next(&search, cutting->splitter->error)) {
        int64_t gap_end = search.match.start < 0 ? cutting->piece.length : search.match.start;
        if (gap_end > cutting->end && !add_part(cutting, gap_end, false))
            return false;
        if (search.match.start < 0)
            return hand_on(cutting);
        if (!add_part(cutting, search.match.end, true))
            return false;
    }
    return false;
}

static bool spell_bytes(Span piece, TextBuffer *result, Error *error) {
    if (!buffer_reserve(result, 2 * piece.length, error))
        return false;
    char *put = result->text;
    for (int64_t i = 0; i < piece.length; i++) {
        char byte = piece.text[i];
        int32_t code = byte > ' ' && byte < 0x7F ? byte : character_of_byte((uint8_t)byte);
        if (code >= 0x80)
            *put++ = (char)(0xC0 | code >> 6);
        *put++ = (char)(code < 0x80 ? code : 0x80 | (code & 0x3F));
    }
    result->length = put - result->text;
    return true;
}

static bool rewrite(Step *step, Span piece, bool is_first, Error *error) {
    Span content = span_of_text(step->given->content);
    step->result.length = 0;
    switch (step->given->kind) {
    case DLC_STEP_SPELL_BYTES: return spell_bytes(piece, &step->result, error);
    case DLC_STEP_REPLACE_SPACES: return replace_text(piece, span_of(" "), content, &step->result, error);
    case DLC_STEP_START_WITH: {
        bool needs_start = (is_first || !step->given->option) && !span_starts_with(piece, content);
        return (!needs_start || buffer_add(&step->result, content, error)) && buffer_add(&step->result, piece, error);
    }
    default: return step_refuse(step, error);
    }
}

static bool run_from(const Splitter *splitter, Step *step, Span piece, bool is_first) {
    if (piece.length == 0)
        return true;
    if (step == splitter->steps->items + splitter->steps->count)
        return splitter->take_word(splitter->context, piece);
    if (step->given->kind == DLC_STEP_SPLIT)
        return cut(&(Cutting){splitter, step, piece, .is_first = is_first});
    return rewrite(step, piece, is_first, splitter->error) &&
           run_from(splitter, step + 1, buffer_span(&step->result), is_first);
}

bool split_into_words(const Splitter *splitter, Span text, bool is_first) {
    return run_from(splitter, splitter->steps->items, text, is_first);
}
