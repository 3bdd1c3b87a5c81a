#include "runtime/data/formats/parquet/assembly.h"

#include "common/macros.h"

typedef struct {
    const ParquetColumn *column;
    CellPool *pool;
    Error *error;
} Assembler;

// ---- Columns without lists or structs ----

// Gives the number of rows that are not null, or -1 on failure. `is_null` stays NULL if that is all of them.
static int64_t find_nulls(const Assembler *assembler, int64_t rows, bool **is_null) {
    const Leaf *leaf = assembler->column->leaves;
    const char *levels = leaf->definitions.bytes, highest = (char)leaf->pages.field->definition;
    if (leaf->values.size / leaf_type(leaf)->width == leaf->entries)
        return rows;
    bool *flags = cell_pool_take(assembler->pool, rows, assembler->error);
    if (!flags)
        return -1;
    int64_t count = 0;
    for (int64_t row = 0; row < rows; row++) {
        flags[row] = levels[row] != highest;
        count += levels[row] == highest;
    }
    *is_null = count < rows ? flags : NULL;
    return count;
}

// Moves values apart, and puts `filler` in the place of each null. It is inlined for each usual width.
static inline void spread(const char *values, const bool *is_null, int64_t rows, const void *filler, int64_t width,
                          char *spaced) {
    for (int64_t row = 0; row < rows; row++) {
        memcpy(spaced + row * width, is_null[row] ? filler : values, width);
        values += is_null[row] ? 0 : width;
    }
}

static bool spread_column(const Assembler *assembler, const bool *is_null, int64_t rows, CellColumn *column) {
    static const Cell null_cell = {.kind = CELL_NULL};
    static const int64_t zero = 0;
    int64_t width = column->cells ? (int64_t)sizeof(Cell) : column->element.bytes;
    void *spaced = cell_pool_take(assembler->pool, rows * width, assembler->error);
    if (!spaced)
        return false;
    if (column->cells) {
        spread((const char *)column->cells, is_null, rows, &null_cell, sizeof(Cell), spaced);
        column->cells = spaced;
        return true;
    }
    if (width == 8)
        spread(column->numbers, is_null, rows, &zero, 8, spaced);
    else if (width == 4)
        spread(column->numbers, is_null, rows, &zero, 4, spaced);
    else
        spread(column->numbers, is_null, rows, &zero, width, spaced);
    column->numbers = spaced;
    column->is_null = is_null;
    return true;
}

// Makes a column of the next values, without any nulls.
static bool convert_values(const Assembler *assembler, int64_t count, CellColumn *column) {
    const LeafType *type = leaf_type(assembler->column->leaves);
    const char *values = leaf_take_values(assembler->column->leaves, count);
    if (type->meaning == MEANING_NUMBER) {
        *column = (CellColumn){.numbers = values, .element = type->element, .width = 1};
        return true;
    }
    if (decimals_suit_doubles(type) && !assembler->column->is_read_as_text) {
        double *doubles = cell_pool_take(assembler->pool, count * (int64_t)sizeof *doubles, assembler->error);
        if (doubles)
            decimals_to_doubles(type, values, count, doubles);
        *column = (CellColumn){.numbers = doubles, .element = {ELEMENT_FLOAT, sizeof *doubles, false}, .width = 1};
        return doubles != NULL;
    }
    Cell *cells = cell_pool_take(assembler->pool, count * (int64_t)sizeof *cells, assembler->error);
    *column = (CellColumn){.cells = cells};
    return cells && values_to_cells(type, values, count, assembler->pool, cells, assembler->error);
}

static bool assemble_flat(const Assembler *assembler, int64_t rows, CellColumn *result) {
    bool *is_null = NULL;
    int64_t count = find_nulls(assembler, rows, &is_null);
    assembler->column->leaves->next_entry = rows;
    return count >= 0 && convert_values(assembler, count, result) &&
           (!is_null || spread_column(assembler, is_null, rows, result));
}

// ---- Any column ----

static bool refuse_levels(const Assembler *assembler) {
    return DAMAGED(assembler->error, "the levels of its lists and structs do not fit together");
}

// The column's leaves that lie within a field, from this one to before the next.
static Leaf *first_leaf_in(const ParquetColumn *column, const Field *field) {
    return column->leaves + MAX(field->first_leaf - column->member->first_leaf, 0);
}

static Leaf *end_leaf_in(const ParquetColumn *column, const Field *field) {
    return column->leaves + (MIN(field->end_leaf, column->member->end_leaf) - column->member->first_leaf);
}

// A null or an empty list has one entry, without a value, in each leaf within it.
static bool pass_nothing(const Assembler *assembler, const Field *field, int definition) {
    for (Leaf *leaf = first_leaf_in(assembler->column, field); leaf < end_leaf_in(assembler->column, field); leaf++) {
        if (leaf->next_entry == leaf->entries || leaf_definition(leaf, leaf->next_entry) != definition)
            return refuse_levels(assembler);
        leaf->next_entry++;
    }
    return true;
}

static bool assemble(const Assembler *assembler, const Field *field, int least_definition, Cell *cell);

static bool assemble_struct(const Assembler *assembler, const Field *field, Cell *cell) {
    const Field *member = assembler->column->member;
    if (field->depth < member->depth)
        return assemble(assembler, field_child_with(field, member->first_leaf), field->definition, cell);
    NamedCells *members = cell_pool_take(assembler->pool, sizeof *members, assembler->error);
    Cell *cells = cell_pool_take(assembler->pool, field->child_count * (int64_t)sizeof *cells, assembler->error);
    if (!members || !cells)
        return false;
    *members = (NamedCells){.names = field->child_names, .cells = cells, .count = field->child_count};
    *cell = (Cell){.fields = members, .kind = CELL_STRUCT};
    for (int64_t i = 0; i < field->child_count; i++)
        if (!assemble(assembler, &field->children[i], field->definition, &cells[i]))
            return false;
    return true;
}

// The number of entries from the leaf's next on that belong to one list, and how many items they make.
static int64_t measure_list(const Leaf *leaf, int repetition, int64_t *items) {
    const char *levels = leaf->repetitions.bytes + leaf->next_entry;
    int64_t count = 1, most = leaf->entries - leaf->next_entry;
    if (leaf->pages.field->repetition == 1) {
        const char *next_row = memchr(levels + 1, 0, most - 1);
        return *items = next_row ? next_row - levels : most;
    }
    for (*items = 1; count < most && (uint8_t)levels[count] >= repetition; count++)
        *items += (uint8_t)levels[count] == repetition;
    return count;
}

static bool has_only_values(const Leaf *leaf, int64_t entries) {
    const char *levels = leaf->definitions.bytes + leaf->next_entry;
    return (uint8_t)levels[0] == leaf->pages.field->definition && memcmp(levels, levels + 1, entries - 1) == 0;
}

// Whether a list's items are the numbers of the column's one leaf within it.
static bool holds_numbers(const ParquetColumn *column, const Field *list) {
    const Field *leaf = first_leaf_in(column, list)->pages.field;
    return (list->children == leaf || (column->member == leaf && leaf->repetition == list->repetition)) &&
           leaf->type.meaning == MEANING_NUMBER;
}

static bool assemble_list(const Assembler *assembler, const Field *field, Leaf *leaf, Cell *cell) {
    bool is_empty = leaf_definition(leaf, leaf->next_entry) == field->definition;
    int64_t count = 0, entries = is_empty ? 1 : measure_list(leaf, field->repetition, &count);
    if (holds_numbers(assembler->column, field) && (is_empty || has_only_values(leaf, entries))) {
        leaf->next_entry += entries;
        *cell = cell_of_numbers(leaf_type(leaf)->element, leaf_take_values(leaf, count), count);
        return true;
    }
    Cell *items = cell_pool_take(assembler->pool, count * (int64_t)sizeof *items, assembler->error);
    *cell = (Cell){.list = {items, count}, .kind = CELL_LIST};
    for (int64_t i = 0; items && i < count; i++)
        if (!assemble(assembler, field->children, field->definition + 1, &items[i]))
            return false;
    return items && (!is_empty || pass_nothing(assembler, field, field->definition));
}

// `least_definition` is the level that the field's holder has been seen to reach.
static bool assemble(const Assembler *assembler, const Field *field, int least_definition, Cell *cell) {
    Leaf *leaf = first_leaf_in(assembler->column, field);
    int definition = leaf->next_entry < leaf->entries ? leaf_definition(leaf, leaf->next_entry) : -1;
    if (definition < least_definition)
        return refuse_levels(assembler);
    if (definition < field->definition) {
        *cell = (Cell){.kind = CELL_NULL};
        return pass_nothing(assembler, field, definition);
    }
    if (field->kind != FIELD_LEAF)
        return field->kind == FIELD_LIST ? assemble_list(assembler, field, leaf, cell)
                                         : assemble_struct(assembler, field, cell);
    leaf->next_entry++;
    return values_to_cells(&field->type, leaf_take_values(leaf, 1), 1, assembler->pool, cell, assembler->error);
}

// Lists of numbers that are all as long lie in their leaf as an array.
static void join_like_lists(int64_t rows, CellColumn *result) {
    const Cell *cells = result->cells;
    for (int64_t row = 0; row < rows; row++)
        if (cells[row].kind != CELL_NUMBERS || cells[row].span.length != cells->span.length)
            return;
    int64_t width = cells->span.length / cells->element_bytes;
    if (width > 0)
        *result = (CellColumn){.numbers = cells->span.text, .element = cell_element(cells), .width = width};
}

bool column_assemble(const ParquetColumn *column, int64_t rows, CellPool *pool, CellColumn *result, Error *error) {
    Assembler assembler = {column, pool, error};
    if (column->member->kind == FIELD_LEAF && column->member->repetition == 0)
        return assemble_flat(&assembler, rows, result);
    Cell *cells = cell_pool_take(pool, rows * (int64_t)sizeof *cells, error);
    for (int64_t row = 0; cells && row < rows; row++) {
        if (!assemble(&assembler, column->top, 0, &cells[row]))
            return false;
        for (const Leaf *leaf = column->leaves; leaf < column->leaves + column_leaf_count(column); leaf++)
            if (leaf_repetition(leaf, leaf->next_entry) != 0)
                return refuse_levels(&assembler);
    }
    *result = (CellColumn){.cells = cells};
    if (cells)
        join_like_lists(rows, result);
    return cells != NULL;
}
