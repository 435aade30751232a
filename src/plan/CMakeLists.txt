streamlap_folder(plan builder.cpp checker.cpp host_arrays.cpp layout.cpp outline.cpp
  partition.cpp plan.cpp schedules.cpp shape.cpp spec.cpp step_order.cpp step_rules.cpp
  view_layout.cpp)
