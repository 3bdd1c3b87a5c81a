# Kernels name ops and types by their spellings, and are compiled only when a model is. This finds, while dlc is built,
# an elementwise op or a type that prelude.cuh does not define, with its casts from floats and its order in a sort.
set(op_table ${PROJECT_SOURCE_DIR}/ir/ops.def)
set(type_table ${PROJECT_SOURCE_DIR}/common/abi/types.def)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS prelude.cuh ${op_table} ${type_table})
file(READ prelude.cuh prelude)

# Each row of the table that matches gives its quoted spelling, which takes the place of @ in the pattern.
function(require_in_prelude table rows exceptions pattern)
  file(READ ${table} text)
  string(REGEX MATCHALL "\n${rows}" matches "${text}")
  foreach(row IN LISTS matches)
    string(REGEX MATCH "\"([a-z0-9_]+)\"" spelling "${row}")
    set(name ${CMAKE_MATCH_1})
    string(REPLACE @ ${name} definition "${pattern}")
    if(NOT name IN_LIST exceptions AND NOT prelude MATCHES "${definition}")
      message(SEND_ERROR "codegen/cuda/prelude.cuh has nothing like `${definition}` for `${name}`, which ${table} has")
    endif()
  endforeach()
endfunction()

require_in_prelude(${op_table} "OP[^\"\n]*\"[a-z0-9_]+\", +ELEMENTWISE" "cast;check;copy" " op_@\\(|_OP\\(@,")
require_in_prelude(${type_table} "TYPE[^\"\n]*\"[a-z0-9]+\"" "bool" "typedef [a-z ]+ @|struct @ ")
require_in_prelude(${type_table} "TYPE[^\"\n]*SIGNED,[^\"\n]*\"[a-z0-9]+\"" "" " truncate_@\\(")
require_in_prelude(${type_table} "TYPE[^\"\n]*(SIGNED| FLOAT),[^\"\n]*\"[a-z0-9]+\"" "" " rank_of\\(@ ")
