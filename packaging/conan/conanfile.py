"""A Conan 2 recipe, which packages the checkout that holds it. See docs/install.md."""

import re
import shutil
from pathlib import Path
from typing import Any, ClassVar

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.files import copy

# For each optional part: the component that it is built on, its package, and that one's versions.
PARTS = {
    "json": ("core", "nlohmann_json", "[>=3.11 <4]"),
    "cache": ("json", "xxhash", "[>=0.8 <1]"),
    "tflite": ("core", "flatbuffers", "[>=23]"),
}

# A static plan runs the planner inside the compiler.
CONSTEXPR_LIMITS = {
    "gcc": ["-fconstexpr-ops-limit=2147483647"],
    "clang": ["-fconstexpr-steps=2147483647"],
    "apple-clang": ["-fconstexpr-steps=2147483647"],
}


class Stepgraph(ConanFile):
    name = "stepgraph"
    description = "Splits a graph of operations across devices, plans its memory and runs it"
    license = "Apache-2.0"
    package_type = "header-library"
    settings: Any = ("os", "compiler")  # Conan replaces the names with their values.
    no_copy_source = True
    options: ClassVar = {part: [True, False] for part in PARTS}
    default_options: ClassVar = dict.fromkeys(PARTS, False)

    @property
    def _checkout(self) -> Path:
        return Path(self.recipe_folder).parents[1]

    @property
    def _parts(self) -> list[str]:
        asked = {part for part in PARTS if getattr(self.options, part)}
        return [part for part in PARTS if part in asked or part in {PARTS[p][0] for p in asked}]

    def set_version(self) -> None:
        project = (self._checkout / "meson.build").read_text()
        self.version = re.findall(r"\bversion: '(.+?)'", project)[0]

    def export_sources(self) -> None:
        copy(self, "*", self._checkout / "include", Path(self.export_sources_folder, "include"))
        shutil.copy(self._checkout / "LICENSE", self.export_sources_folder)

    def requirements(self) -> None:
        self.requires("boost/[>=1.74 <2]")
        self.requires("range-v3/[>=0.12 <1]")
        for part in self._parts:
            _, package, versions = PARTS[part]
            self.requires(f"{package}/{versions}")

    def validate(self) -> None:
        if self.settings.get_safe("compiler.cppstd"):
            check_min_cppstd(self, 20)

    def package_id(self) -> None:
        self.info.clear()

    def package(self) -> None:
        copy(self, "include/*", self.source_folder, self.package_folder)
        copy(self, "LICENSE", self.source_folder, Path(self.package_folder, "licenses"))

    def package_info(self) -> None:
        # Conan would give the core's names to the sum of all the components.
        self.cpp_info.set_property("cmake_target_name", "stepgraph::all")
        self.cpp_info.set_property("pkg_config_name", "stepgraph-all")

        core = self.cpp_info.components["core"]
        core.set_property("cmake_target_name", "stepgraph::stepgraph")
        core.set_property("pkg_config_name", "stepgraph")
        core.requires = ["boost::headers", "range-v3::range-v3"]
        core.cxxflags = list(CONSTEXPR_LIMITS.get(str(self.settings.compiler), []))
        core.system_libs = ["pthread"] if self.settings.os == "Linux" else []

        for part in self._parts:
            base, package, _ = PARTS[part]
            component = self.cpp_info.components[part]
            component.set_property("pkg_config_name", f"stepgraph-{part}")
            component.requires = [base, f"{package}::{package}"]
            component.defines = [f"STEPGRAPH_HAS_{part.upper()}"]
        for component in self.cpp_info.components.values():
            component.bindirs = []
            component.libdirs = []
