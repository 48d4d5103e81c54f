# Every NAME.cpp here becomes build/bench/NAME, if all that its `// Needs:` line names was found.

bench_packages = available
foreach name, header : {'cli11': 'CLI/CLI.hpp', 'taskflow': 'taskflow/taskflow.hpp'}
  if cpp.has_header(header)
    bench_packages += {name: declare_dependency()}
  endif
endforeach

listing = run_command(list_files, meson.current_source_dir(), '*.cpp', check: true)
foreach source : listing.stdout().split()
  bench_deps = [stepgraph_dep]
  foreach line : fs.read(source).split('\n')
    if line.startswith('// Needs:')
      foreach need : line.split(':')[1].split()
        bench_deps += need in bench_packages ? bench_packages[need] : disabler()
      endforeach
    endif
  endforeach
  executable(fs.stem(source), source, include_directories: '../tests', dependencies: bench_deps)
endforeach
