- insert:
    - id: stepwell
      name: dsh-stepwell
