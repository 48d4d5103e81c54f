// Whether the library's definitions come with its headers, or are compiled once.
//
// A header declares a function that is worth compiling once as `STEPGRAPH_DECL`. The definition is
// in `impl/` beside it, which the header includes at its end unless STEPGRAPH_SEPARATE_COMPILATION
// is defined. Its part's header in `implementation/` includes it in any case.
#pragma once

#ifdef STEPGRAPH_SEPARATE_COMPILATION
#define STEPGRAPH_DECL
#else
#define STEPGRAPH_DECL inline
#endif
