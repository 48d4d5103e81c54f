// Every extension of a compiler's that the library uses, each with a standard form beside it.
// None changes a result. Defining STEPGRAPH_GNU_EXTENSIONS as 0 tries the standard forms.
#pragma once

#ifndef STEPGRAPH_GNU_EXTENSIONS
#if defined(__GNUC__) || defined(__clang__)
#define STEPGRAPH_GNU_EXTENSIONS 1
#else
#define STEPGRAPH_GNU_EXTENSIONS 0
#endif
#endif

#if STEPGRAPH_GNU_EXTENSIONS
#define STEPGRAPH_COLD [[gnu::cold]]
#define STEPGRAPH_NOINLINE [[gnu::noinline]]
#define STEPGRAPH_ALWAYS_INLINE [[gnu::always_inline]]
#define STEPGRAPH_CERTAIN(condition) __builtin_expect_with_probability(condition, 1, 1.0)
#define STEPGRAPH_MULTIPLY_OVERFLOWS(a, b, product) __builtin_mul_overflow(a, b, &product)
/// Emits nothing, but code with different constants here is not merged.
#define STEPGRAPH_KEEP_APART(constant) __asm__ volatile("" : : "n"(constant))
/// Emits nothing, but the variable takes up its bytes of the stack.
#define STEPGRAPH_KEEP_IN_MEMORY(variable) __asm__ volatile("" : "=m"(variable))
#define STEPGRAPH_PRAGMA(text) _Pragma(#text)
#define STEPGRAPH_UNROLL(times) STEPGRAPH_PRAGMA(GCC unroll times)
#else
#define STEPGRAPH_COLD
#define STEPGRAPH_NOINLINE
#define STEPGRAPH_ALWAYS_INLINE
#define STEPGRAPH_CERTAIN(condition) (condition)
#define STEPGRAPH_MULTIPLY_OVERFLOWS(a, b, product) (product = a * b, a != 0 && product / a != b)
#define STEPGRAPH_KEEP_APART(constant) static_cast<void>(constant)
#define STEPGRAPH_KEEP_IN_MEMORY(variable) static_cast<void>(variable)
#define STEPGRAPH_UNROLL(times)
#endif

/// Tells the processor that this is a turn of a loop that polls.
#if STEPGRAPH_GNU_EXTENSIONS && (defined(__x86_64__) || defined(__i386__))
#define STEPGRAPH_PAUSE() __builtin_ia32_pause()
#elif STEPGRAPH_GNU_EXTENSIONS && defined(__aarch64__)
#define STEPGRAPH_PAUSE() __asm__ volatile("yield")
#else
#define STEPGRAPH_PAUSE() static_cast<void>(0)
#endif

// GCC takes a span that is returned from a temporary for a reference into that temporary.
#if __has_cpp_attribute(gnu::no_dangling)
#define STEPGRAPH_NO_DANGLING [[gnu::no_dangling]]
#else
#define STEPGRAPH_NO_DANGLING
#endif

/// The enclosing function, with its template arguments.
#if defined(_MSC_VER) && !defined(__clang__)
#define STEPGRAPH_SIGNATURE __FUNCSIG__
#else
#define STEPGRAPH_SIGNATURE __PRETTY_FUNCTION__
#endif
