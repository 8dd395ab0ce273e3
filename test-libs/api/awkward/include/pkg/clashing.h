typedef long pkg_options;
