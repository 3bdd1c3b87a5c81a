# dlc holds these libraries, and puts parts of some into executables.
function(dlc_install_licenses folder)
  foreach(package zlib1g libjansson libxxhash libutf8proc uthash libminizip libzstd libjpeg62-turbo libpng
      libexpat1 libyajl libyaml libpcre2 libprotobuf-c llvm-19)
    install(FILES /usr/share/doc/${package}-dev/copyright DESTINATION ${folder} RENAME ${package} OPTIONAL)
  endforeach()
endfunction()
