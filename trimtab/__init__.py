"""Make C and C++ programs smaller than -Oz does. Usable without Prefect."""
